from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Lock
from envdoctor.search.floors import find_floors

RELEASES = {name: [str(number) for number in range(1, 10)] for name in "ab"}


def search(passes, needs_b=lambda a: 1):
    """Search with a resolver that takes the lowest versions. `needs_b` is the floor that a release of a puts on b."""

    def trial(floors):
        a = int(floors.get("a", 1))
        b = max(int(floors.get("b", 1)), needs_b(a))
        outcome = Outcome.PASS if passes(a, b) else Outcome.FAIL
        return CellResult("", {}, "", outcome, lock=Lock(pip={"a": str(a), "b": str(b)}))

    return {floor.name: (floor.fails, floor.works) for floor in find_floors(RELEASES, trial)}


def test_only_the_false_floors_are_named():
    assert search(lambda a, b: b >= 4) == {"b": ("3", "4")}
    assert search(lambda a, b: a >= 9 and b >= 2) == {"a": ("8", "9"), "b": ("1", "2")}


def test_a_package_that_only_pulls_the_culprit_up_is_not_blamed():
    # The oldest a fails with the newest b too, so dropping a's floor first does not clear it.
    assert search(lambda a, b: b >= 4 and b - a < 6, needs_b=lambda a: a) == {"b": ("3", "4")}


def test_a_floor_that_follows_from_another_is_not_named():
    assert search(lambda a, b: a >= 5 and b >= 3, needs_b=lambda a: a) == {"a": ("4", "5")}


def test_nothing_is_named_without_a_pass():
    assert search(lambda a, b: False) == {}
