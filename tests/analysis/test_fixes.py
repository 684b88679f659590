import random

import pytest
from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.evidence.comparison import diff_locks
from envdoctor.results.model import AxisInfo, Lock
from tests.analysis.grids import build_results, cell, grid, line


def changes(results, id):
    return next([fix.change for fix in cell.fixes] for cell in analyze(results).cells if cell.id == id)


@pytest.mark.parametrize(
    ("behaviours", "nearest"),
    [
        ("1:pass 2:pass 3:fail 4:pass 5:pass", ["4", "2"]),
        ("1:pass 2:pass 3:fail 4:fail 5:pass", ["2", "5"]),
        ("10:pass 3:fail 9:pass", ["9"]),
        ("2:unavailable 3:fail 4:uninstallable 5:pass", ["5"]),
        ("2:crash 3:fail", []),
        ("3:pass 4:pass", []),
    ],
)
def test_the_nearest_version_comes_first_and_upgrades_break_ties(behaviours, nearest):
    assert changes(line(behaviours), "v=3") == [{"v": value} for value in nearest]


def test_one_distant_axis_beats_two_near_ones():
    results = grid({"a": "1 2 3 4", "b": "1 2"}, lambda a, b: (a, b) not in (("4", "1"), ("2", "2")))
    assert changes(results, "a=1,b=1") == [{"a": "4"}]


def test_long_axes_give_the_nearest_value_on_each_side():
    results = grid({"v": " ".join(map(str, range(300)))}, lambda v: 100 <= int(v) < 200)
    assert changes(results, "v=120") == [{"v": "99"}, {"v": "200"}]
    square = grid(dict.fromkeys("ab", " ".join(map(str, range(20)))), lambda a, b: int(a) >= 10 or int(b) >= 10)
    assert changes(square, "a=15,b=12") == [{"a": "9", "b": "9"}]


@pytest.mark.parametrize("passing", [0.02, 0.5])
def test_the_first_fix_is_the_one_that_trying_every_cell_finds(passing):
    chance = random.Random(2)
    results = analyze(grid(dict.fromkeys("abcd", "1 2 3 4"), lambda *_: chance.random() > passing))
    good = {cell.id: cell.values for cell in results.cells if cell.outcome == "pass"}

    def distance(one, other):
        steps = [abs(int(one[axis]) - int(other[axis])) for axis in one]
        return sum(map(bool, steps)), sum(steps)

    for failing in (one for one in results.cells if one.id not in good):
        fix = failing.fixes[0]
        assert failing.values | fix.change == good[fix.cell]
        assert distance(failing.values, good[fix.cell]) == min(distance(failing.values, v) for v in good.values())


def test_a_fix_names_the_package_that_is_on_no_axis():
    cells = [
        cell({"as_of": "2023-09-29"}, "pass", lock=Lock(pip={"flask": "2.2.2", "werkzeug": "2.3.7"})),
        cell({"as_of": "2023-09-30"}, "fail", lock=Lock(pip={"flask": "2.2.2", "werkzeug": "3.0.0", "new": "1"})),
    ]
    results = build_results({"as_of": ["2023-09-29", "2023-09-30"]}, cells, axis_info={"as_of": AxisInfo(order="time")})
    [fix] = analyze(results).cells[1].fixes
    assert fix.packages == {"new": ("1", None), "werkzeug": ("3.0.0", "2.3.7")}


def test_packages_of_two_kinds_may_share_a_name():
    before, after = Lock(pip={"z": "1"}, apt={"z": "5"}), Lock(pip={"z": "2"}, apt={"z": "6"})
    assert diff_locks(before, after) == {"z": ("1", "2"), "apt:z": ("5", "6")}


def test_a_fix_is_removed_when_its_cell_stops_being_evidence():
    results = analyze(line("1:fail 2:pass"))
    assert results.cells[0].fixes
    assert changes(replace(results, cells=[results.cells[0], replace(results.cells[1], outdated=True)]), "v=1") == []
