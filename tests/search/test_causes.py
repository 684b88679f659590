"""The search against simulated environments whose causes are planted."""

import random

import pytest
from msgspec.structs import replace

from envdoctor.evidence.model import Classification
from envdoctor.outcome import Outcome
from envdoctor.search.causes.find import find_causes
from envdoctor.search.causes.model import Conclusion, Link, Problem
from envdoctor.search.oracle import Oracle, Run, TooFlaky
from envdoctor.state import BASE, PYTHON, Key, State

PASS = Run(Classification(Outcome.PASS))
UNINSTALLABLE = Run(Classification(Outcome.UNINSTALLABLE, "no wheel"), ran=False)
GOOD, BAD = "1.0", "1.20"


def fail(message, log=""):
    return Run(Classification(Outcome.FAIL, message, message), log)


def minor(version):
    return int(version.split(".")[1])


class World:
    """Packages that go from 1.0 to 1.20. `behave` gets each package's minor version, and gives the result."""

    def __init__(self, count, behave, links=()):
        self.names = [f"p{number}" for number in range(count)]
        self.behave, self.runs, self.suspects = behave, 0, []
        links = [Link(end, Key("pip", package), Key("pip", dependency)) for end, package, dependency in links]
        good, bad = (State.of(pip=dict.fromkeys(self.names, version)) for version in (GOOD, BAD))
        self.problem = Problem(good, bad, links, lambda _: ([f"1.{number}" for number in range(1, 20)], []))

    def run(self, states):
        for state in states:
            run = self.behave({name: minor(version) for name, version in state.select("pip").items()})
            self.runs += run.ran
            yield state, run

    def search(self, repeat=1):
        try:
            return find_causes(self.problem, Oracle(self.run, repeat), self.suspects.append)
        except TooFlaky:
            return Conclusion("inconclusive")


def planted(causes, log=""):
    """Each cause maps packages to their first bad minor. An earlier cause hides a later one."""

    def behave(versions):
        for number, cause in enumerate(causes):
            if all(versions[name] >= first for name, first in cause.items()):
                return fail(f"Error {'abcdef'[number]}", log)
        return PASS

    return behave


def found(conclusion):
    causes = [{c.difference.name: minor(c.first_bad) for c in cause.changes} for cause in conclusion.causes]
    return sorted(causes, key=sorted)


def plant(chance, count, sizes):
    names = iter(chance.sample([f"p{number}" for number in range(count)], sum(sizes)))
    return sorted(({next(names): chance.randint(1, 20) for _ in range(size)} for size in sizes), key=sorted)


@pytest.mark.parametrize("seed", range(40))
def test_planted_causes_are_found_whatever_the_hints_and_links(seed):
    chance = random.Random(seed)
    count = chance.randint(9, 30)
    causes = plant(chance, count, [chance.choice([1, 1, 2, 3]) for _ in range(chance.randint(1, 3))])
    guilty = {name for cause in causes for name in cause}
    innocent = [f"p{number}" for number in range(count) if f"p{number}" not in guilty]
    needs = [(f"p{chance.randrange(count)}", name) for name in innocent if chance.random() < 0.4]
    needs = [(package, dependency) for package, dependency in needs if package != dependency]
    inner = planted(chance.sample(causes, len(causes)), log=" ".join(chance.sample(innocent, min(3, len(innocent)))))

    def behave(versions):
        if any(versions[package] == 20 and versions[dependency] == 0 for package, dependency in needs):
            return fail("ImportError: left behind")
        return inner(versions)

    conclusion = World(count, behave, [("bad", *pair) for pair in needs]).search()
    assert found(conclusion) == causes
    assert all(cause.fixes_bad for cause in conclusion.causes)


@pytest.mark.parametrize("seed", range(10))
def test_one_cause_among_150_takes_at_most_35_runs_even_with_wrong_hints(seed):
    chance = random.Random(seed)
    causes = plant(chance, 150, [1])
    world = World(150, planted(causes, log=" ".join(f"p{chance.randrange(150)}" for _ in range(seed))))
    assert found(world.search()) == causes
    assert world.runs <= 35
    assert all(Key("pip", *causes[0]) in suspects for suspects in world.suspects)
    assert len(world.suspects[-1]) == 1


def test_a_right_hint_saves_runs():
    blind, hinted = World(150, planted([{"p77": 5}])), World(150, planted([{"p77": 5}], log="File p77/x.py"))
    assert found(blind.search()) == found(hinted.search())
    assert hinted.runs <= blind.runs - 4


@pytest.mark.parametrize("broken", [UNINSTALLABLE, fail("ImportError: cannot import name 'new' from 'p2'")])
@pytest.mark.parametrize(("cause", "companion"), [("p1", "p2"), ("p6", "p2")])
def test_a_companion_that_no_metadata_names_is_not_blamed(broken, cause, companion):
    def behave(versions):
        return broken if versions[cause] >= 5 and not versions[companion] else planted([{cause: 9}])(versions)

    conclusion = World(8, behave).search()
    assert found(conclusion) == [{cause: 9}]
    assert conclusion.causes[0].needs == [Key("pip", companion)]


def test_a_package_that_silently_needs_the_cause_is_undone_with_it():
    def behave(versions):
        if versions["p1"] and versions["p4"] < 3:
            return fail("ImportError: cannot import name 'new' from 'p4'")
        return planted([{"p4": 3}])(versions)

    [cause] = World(8, behave).search().causes
    assert (cause.keys, cause.undone_with, cause.fixes_bad) == ([Key("pip", "p4")], [Key("pip", "p1")], True)


@pytest.mark.parametrize("guilty", ["p1", "p2"])
def test_of_two_packages_that_pin_each_other_the_right_one_is_blamed(guilty):
    world = World(5, planted([{guilty: 20}]), [("good", "p1", "p2"), ("bad", "p1", "p2")])
    assert found(world.search()) == [{guilty: 20}]


def test_independent_causes_that_give_a_third_failure_together():
    def behave(versions):
        failed = [name for name in ("p2", "p5") if versions[name] >= 4]
        return fail(f"Failed: {failed}") if failed else PASS

    assert found(World(8, behave).search()) == [{"p2": 4}, {"p5": 4}]


def test_a_change_that_does_no_harm_on_the_bad_side_is_no_cause():
    def behave(versions):
        return fail("Error") if (versions["p0"] and not versions["p6"]) or versions["p7"] else PASS

    assert found(World(8, behave).search()) == [{"p7": 1}]


def test_a_message_that_changes_from_run_to_run():
    words = iter(range(1000))
    world = World(30, lambda versions: fail(f"Error {next(words)}") if versions["p9"] >= 7 else PASS)
    assert found(world.search()) == [{"p9": 7}]
    assert world.runs <= 28


@pytest.mark.parametrize(
    ("releases", "expected"),
    [
        ("..........uuuuxxxxxxx", (9, 14, 4)),
        ("..........o....xxxxxx", (14, 15, 0)),
        (".....ooooooooooxxxxxx", (4, 5, 0)),
        (".uuuuuuuuuuuuuuuuuuux", (0, 20, 19)),
        ("....xxxxxxxxxxxxxxx.x", (19, 20, 0)),
        ("....xxxxxxxxxxxxx.xxx", (17, 18, 0)),
    ],
)
def test_releases_that_cannot_be_installed_or_have_another_bug(releases, expected):
    results = {".": PASS, "u": UNINSTALLABLE, "o": fail("Other"), "x": fail("Error")}
    [change] = World(1, lambda versions: results[releases[versions["p0"]]]).search().causes[0].changes
    assert (minor(change.last_good), minor(change.first_bad), len(change.untested)) == expected
    assert change.error_changes == (("1.14", "1.15") if "oox" in releases else None)


def flaky(behave, rate, chance):
    return lambda versions: behave(versions) if chance.random() < rate else PASS


@pytest.mark.parametrize("count", [1, 3, 30])
@pytest.mark.parametrize("rate", [0.3, pytest.param(0.5, marks=pytest.mark.slow), 0.7])
def test_a_flaky_repro_misleads_at_most_twice_in_a_hundred(count, rate):
    """A wrong release is a wrong answer, and so is "passes on both sides"."""
    right = wrong = 0
    for seed in range(100):
        chance = random.Random(seed)
        causes = plant(chance, count, [1])
        conclusion = World(count, flaky(planted(causes), rate, chance)).search()
        right += found(conclusion) == causes
        wrong += found(conclusion) != causes and bool(conclusion.reason or conclusion.causes)
    assert wrong <= 2
    assert right >= (90 if rate >= 0.5 else 80)


def test_a_dear_repro_is_repeated_only_while_there_is_time_and_says_so():
    def behave(versions):
        return replace(planted([{"p0": 20}])(versions), seconds=100)

    world = World(1, behave)
    assert world.search().causes[0].few_runs == 4
    assert World(1, planted([{"p0": 20}])).search().causes[0].few_runs is None


def test_each_repeat_counts_once_against_the_time_for_checks():
    world = World(1, lambda versions: replace(planted([{"p0": 20}])(versions), seconds=7))
    assert world.search().causes[0].few_runs is None


def test_repeat_makes_a_rare_failure_show():
    chance = random.Random(3)
    assert found(World(6, flaky(planted([{"p3": 8}]), 0.25, chance)).search(repeat=30)) == [{"p3": 8}]


@pytest.mark.parametrize("count", [1, 3, 30])
@pytest.mark.parametrize("rate", [0.3, 0.5, 0.7])
def test_a_failure_that_has_nothing_to_do_with_the_sides_is_seldom_blamed_on_one(count, rate):
    verdicts = [World(count, flaky(lambda _: fail("Error"), rate, random.Random(seed))).search() for seed in range(100)]
    assert sum(conclusion.verdict in ("found", "unreproducible") for conclusion in verdicts) <= 2


@pytest.mark.parametrize(
    ("behave", "verdict", "reason"),
    [
        (lambda _: PASS, "same", "passes on both"),
        (lambda _: fail("Error"), "same", "fails on both"),
        (lambda versions: PASS if versions["p0"] else fail("Error"), "unreproducible", "Swap"),
        (lambda versions: UNINSTALLABLE if versions["p0"] else PASS, "inconclusive", "no wheel"),
    ],
)
def test_ends_that_do_not_behave_as_named(behave, verdict, reason):
    conclusion = World(3, behave).search()
    assert (conclusion.verdict, conclusion.causes) == (verdict, [])
    assert reason in conclusion.reason


@pytest.mark.parametrize("rebuilt", [PASS, fail("ModuleNotFoundError: private")])
def test_a_rebuilt_end_must_fail_as_the_real_one_does(rebuilt):
    world, real = World(3, lambda versions: rebuilt if versions["p0"] else PASS), State({BASE: "real"})

    def run(states):
        return [(state, fail("KeyError")) if state == real else next(world.run([state])) for state in states]

    assert find_causes(replace(world.problem, real={"bad": real}), Oracle(run)).verdict == "unreproducible"


def test_a_cause_that_is_not_among_the_differences_blames_nobody():
    def run(states):
        return [(state, PASS if state[BASE] == "good" else fail("Error")) for state in states]

    problem = World(6, None).problem
    conclusion = find_causes(Problem(problem.good.edit({BASE: "good"}), problem.bad.edit({BASE: "bad"})), Oracle(run))
    assert (conclusion.verdict, conclusion.causes) == ("inconclusive", [])


@pytest.mark.parametrize(
    ("guilty", "first_bad"), [("lib", "1.5"), ("lib", "1.10"), ("lib", "1.16"), ("python", "3.12")]
)
def test_a_package_whose_versions_share_no_python_is_told_from_python(guilty, first_bad):
    lib = Key("pip", "lib")

    def run(values):
        release, is_new = minor(values[lib]), values[PYTHON] == "3.12"
        if release < 9 if is_new else release > 12:
            return UNINSTALLABLE
        is_broken = is_new if guilty == "python" else release >= minor(first_bad)
        return fail("AssertionError") if is_broken else PASS

    problem = Problem(
        State({PYTHON: "3.8", lib: GOOD}),
        State({PYTHON: "3.12", lib: BAD}),
        [Link("good", lib, PYTHON), Link("bad", lib, PYTHON)],
        lambda difference: ([f"1.{number}" for number in range(1, 20)] if difference.key == lib else [], []),
    )
    conclusion = find_causes(problem, Oracle(lambda states: [(state, run(state)) for state in states]))
    [cause] = conclusion.causes
    assert [(change.difference.name, change.first_bad) for change in cause.changes] == [(guilty, first_bad)]
    assert bool(conclusion.notes) == (guilty == "python")


def test_a_cause_quotes_the_error_that_it_has_alone():
    def behave(versions):
        count = sum(version > 0 for version in versions.values())
        return Run(Classification(Outcome.FAIL, f"{count} failed", "failed")) if count else PASS

    assert [cause.failure.summary for cause in World(2, behave).search().causes] == ["1 failed"] * 2
