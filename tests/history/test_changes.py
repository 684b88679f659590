import pytest
from msgspec.structs import replace

from envdoctor.outcome import Outcome
from envdoctor.results.model import AxisInfo, Host, InconclusiveRun, Lock, Shard, ValueInfo
from tests.analysis.grids import TIMESTAMP, build_results, cell, compute_changes, grid, line


def single(behaviour, **fields):
    """A behaviour that ends in ~ is flaky."""
    return build_results({"v": ["1"]}, [cell({"v": "1"}, behaviour.rstrip("~"), flaky="~" in behaviour, **fields)])


def discovered(results, *axes):
    groups = {axis: {value: ValueInfo(group="nightly") for value in results.axes[axis]} for axis in axes}
    return replace(results, axis_info={axis: AxisInfo(values=values) for axis, values in groups.items()})


def nightly(behaviours, **fields):
    return discovered(line(behaviours, **fields), "v")


def seen(before, after):
    return [(change.kind, change.cell, change.before_cell) for change in compute_changes(before, after)]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("pass", "pass", None),
        ("pass", "crash", "regressed"),
        ("pass", "build-failed", "regressed"),
        ("pass", "uninstallable", "regressed"),
        ("timeout", "pass", "fixed"),
        ("uninstallable", "pass", "fixed"),
        ("fail", "crash", "changed"),
        ("fail:a", "fail:b", "changed"),
        ("fail:a", "fail:a", None),
        ("pass", "fail~", "flaky"),
        ("fail", "fail~", "flaky"),
        ("fail~", "fail~", None),
        ("fail~", "pass", None),
        ("fail~", "fail", None),
        ("pass", "unavailable", None),
        ("crash", "error", None),
        ("unavailable", "error", None),
        ("unavailable", "crash", "new"),
    ],
)
def test_each_pair_of_results(before, after, kind):
    assert [change.kind for change in compute_changes(single(before), single(after))] == ([kind] if kind else [])


def test_a_regression_says_which_package_moved():
    before, after = single("pass", lock=Lock(pip={"w": "2"})), single("crash", lock=Lock(pip={"w": "3"}))
    [change] = compute_changes(before, after)
    assert (change.text, change.packages) == ("v=1 now crashes; it passed before", {"w": ("2", "3")})


def test_an_outage_is_no_change_and_hides_none():
    outage = single("pass", lapse=InconclusiveRun(Outcome.UNAVAILABLE, "503", TIMESTAMP))
    assert seen(single("pass"), outage) == seen(outage, single("pass")) == []
    assert seen(outage, single("fail")) == [("regressed", "v=1", None)]


def test_first_runs_and_other_platforms_are_not_compared():
    assert seen(None, single("crash")) == []
    assert seen(line("1:pass 2:pass", host=Host("linux", "aarch64")), single("crash")) == []
    assert seen(single("pass", platform="linux/arm64"), single("crash", platform="linux/amd64")) == []


def test_listed_values_are_new_and_retired():
    assert seen(line("1:crash"), line("2:pass")) == [("new", "v=2", None), ("retired", "v=1", None)]


def test_pending_cells_are_not_retired():
    before = line("1:pass 2:pass")
    assert seen(before, line("1:pass", pending=["v=2"])) == []
    assert seen(before, line("1:pass", shard=Shard(1, 2, ["v=1", "v=2"]))) == []


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ("9:pass", "10:pass", []),
        ("9:pass", "10:crash", [("regressed", "v=10", "v=9")]),
        ("1:crash 2:crash", "2:crash 3:crash", []),
        ("1:crash 2:pass", "2:pass 3:pass", []),
        ("1:pass", "2:crash 3:crash 4:pass", [("regressed", "v=2", "v=1"), ("fixed", "v=4", "v=3")]),
        ("1:pass", "2:unavailable 3:crash", [("regressed", "v=3", "v=1")]),
        ("1:pass 2:unavailable", "2:crash", [("regressed", "v=2", "v=1")]),
        ("1:pass", "1:crash 2:crash", [("regressed", "v=1", None)]),
        ("1:pass 2:crash", "1:pass", [("retired", "v=2", None)]),
        ("2:pass", "1:crash 2:pass", [("new", "v=1", None)]),
    ],
)
def test_a_discovered_value_is_compared_with_its_predecessor(before, after, changes):
    assert seen(nightly(before), nightly(after)) == changes


def test_a_predecessor_has_the_same_other_values():
    before = discovered(grid({"a": "1", "b": "1 2", "c": "x y"}, lambda a, b, c: c == "y"), "a", "b")
    after = discovered(grid({"a": "2", "b": "1 2", "c": "x y"}, lambda a, b, c: c == "y" or b == "2"), "a", "b")
    assert seen(before, after) == [("regressed", "a=2,b=2,c=x", "a=1,b=2,c=x")]


def test_two_axes_may_get_new_values_in_one_run():
    before = discovered(grid({"a": "1", "b": "1"}, lambda *_: "pass"), "a", "b")
    after = discovered(grid({"a": "2", "b": "2"}, lambda *_: "crash"), "a", "b")
    assert seen(before, after) == [("regressed", "a=2,b=2", "a=1,b=1")]
