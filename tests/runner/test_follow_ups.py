"""The cells that --pairwise adds to its sample, on the fake engine."""

import pytest

from envdoctor.errors import Uninstallable
from tests.support.fake_engine import FakeEngine

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("no_site")]


def matrix(axes=25, values="0, 1", extra=""):
    listed = ", ".join(f"p{axis}: [{values}]" for axis in range(axes))
    digits = "".join(f"{{{{ p{axis} }}}}" for axis in range(axes))
    return f"axes: {{{listed}}}\nrun: '{digits}'\n{extra}"


def failing_when(*causes):
    """An engine that fails if all the axes of one cause are 1."""
    return FakeEngine(lambda cell, _: "fail" if any(all(cell[n] == "1" for n in axes) for axes in causes) else "pass")


def named(results):
    return sorted(sorted(int(axis[1:]) for axis in finding.when) for finding in results.findings)


@pytest.mark.parametrize(
    "causes",
    [[[20]], [[3, 24]], [[11, 17]], [[5], [22]], [[2, 9, 19]], [[7, 17], [11, 21]], [[6, 13], [10, 12]]],
    ids=str,
)
def test_the_cause_is_told_from_its_rivals(run, causes):
    results = run(matrix(), failing_when(*causes), pairwise=True)
    assert named(results) == causes
    assert len(results.cells) <= 60
    fixes = [fix.change for cell in results.cells for fix in cell.fixes]
    assert fixes
    assert {axis for change in fixes for axis in change} <= {f"p{axis}" for axes in causes for axis in axes}


def test_a_passing_sample_gets_no_more_cells(run):
    assert not any(cell.follow_up for cell in run(matrix(), FakeEngine(), pairwise=True).cells)


def test_rivals_that_cannot_be_separated_are_not_named(run):
    text = matrix(5, extra="setup: '{{ p0 }}{{ p1 }}'")
    engine = failing_when([1])
    engine._build_errors = dict.fromkeys(["01", "10"], Uninstallable("conflict"))
    results = run(text, engine, pairwise=True)
    [finding] = results.findings
    assert (finding.when, finding.unconfirmed) == ({}, True)
    assert finding.text.endswith("sampled configurations; they do not show which axes matter")
    assert not any(cell.fixes for cell in results.cells)


def test_a_shard_names_no_untested_cause(run):
    results = run(matrix(), failing_when([3, 24]), pairwise=True, shard=(1, 1))
    assert named(results) == [[]]
    assert named(run(matrix(), failing_when([3, 24]), pairwise=True, resume=True)) == [[3, 24]]


def test_added_cells_run_again_and_do_not_pile_up(run):
    first = run(matrix(), failing_when([3, 24]), pairwise=True)
    second = run(matrix(), failing_when([3, 24]), pairwise=True)
    assert ([cell.id for cell in second.cells], second.changes) == ([cell.id for cell in first.cells], [])
    assert run(matrix(), FakeEngine(), pairwise=True).findings == []


def test_added_cells_respect_only(run):
    engine = failing_when([2, 4])
    assert named(run(matrix(6, "0, 1, 2"), engine, pairwise=True, only=["p0=2"])) == [[2, 4]]
    assert {cell[0] for cell in engine.attempts} == {"2"}


def test_a_whole_run_ends_the_sample(run):
    assert run(matrix(3), FakeEngine(), pairwise=True).sampled
    assert run(matrix(3), FakeEngine(), only=["p0=0"]).sampled
    assert not run(matrix(3), FakeEngine()).sampled
