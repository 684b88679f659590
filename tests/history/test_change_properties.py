"""How a night is split into runs makes no difference to its changes, or to those of later nights."""

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from msgspec.structs import replace

from envdoctor.history.record import MatrixHistory, compare
from envdoctor.results.model import AxisInfo, InconclusiveRun, ValueInfo
from tests.analysis.grids import build_results, cell, compute_changes

BEHAVIOURS = st.sampled_from(["pass", "pass", "fail", "fail~", "crash", "uninstallable", "unavailable"])
# Each night: how many new builds appeared, and the behaviours of the three newest in two modes.
NIGHTS = st.lists(st.tuples(st.integers(0, 3), st.lists(BEHAVIOURS, min_size=6, max_size=6)), min_size=2, max_size=6)
CHOSEN = st.lists(st.booleans(), min_size=6, max_size=6)
seeded = settings(derandomize=True, deadline=None, max_examples=100)


def build_runs(nights):
    runs, oldest = [], 1
    for day, (new_builds, behaviours) in enumerate(nights, 1):
        oldest += new_builds
        axes = {"v": [str(oldest + number) for number in range(3)], "mode": ["a", "b"]}
        rows = [{"v": v, "mode": mode} for v in axes["v"] for mode in axes["mode"]]
        cells = [cell(row, b.rstrip("~"), flaky="~" in b) for row, b in zip(rows, behaviours, strict=True)]
        cells = [replace(each, measured=f"2026-01-{day:02}T00:00:00Z") for each in cells]
        info = {"v": AxisInfo(values=dict.fromkeys(axes["v"], ValueInfo(group="nightly")))}
        runs.append(build_results(axes, cells, axis_info=info))
    return runs


def assert_same_news(runs, split):
    """`split` turns one run into several. Every night is split, and compared with the whole runs."""
    parts = []
    for number, run in enumerate(runs, 1):
        first, *rest = split(run)
        parts += [first, *(replace(each, continues="first") for each in rest)]
        assert compute_changes(*parts) == compute_changes(*runs[:number])


@seeded
@given(NIGHTS, CHOSEN)
def test_a_late_shard_changes_nothing(nights, is_late):
    def split(run):
        late = [each.id for each, chosen in zip(run.cells, is_late, strict=True) if chosen]
        return replace(run, cells=[each for each in run.cells if each.id not in late], pending=late), run

    assert_same_news(build_runs(nights), split)


@seeded
@given(NIGHTS, CHOSEN)
def test_a_rerun_or_a_second_merge_changes_nothing(nights, is_rerun):
    def split(run):
        cells = [
            replace(each, measured=each.measured.replace("T00", "T09")) if chosen else each
            for each, chosen in zip(run.cells, is_rerun, strict=True)
        ]
        return run, run, replace(run, cells=cells)

    assert_same_news(build_runs(nights), split)


@seeded
@given(NIGHTS)
def test_a_night_of_outage_has_no_changes_and_hides_none(nights):
    *earlier, before, after = build_runs(nights)
    lapse = InconclusiveRun("unavailable", "503", after.started)
    outage = replace(before, cells=[replace(each, lapse=lapse) for each in before.cells])
    assert compute_changes(*earlier, before, outage) == []
    assert compute_changes(*earlier, before, outage, after) == compute_changes(*earlier, before, after)


@seeded
@given(NIGHTS)
def test_the_stored_history_is_as_good_as_the_runs_and_stays_small(nights):
    runs, history = build_runs(nights), MatrixHistory()
    for run in runs[:-1]:
        history = json.decode(json.encode(compare(history, [run]).history), type=MatrixHistory)
        assert len(history.cells) <= len(run.cells) + 2
    assert compare(history, runs[-1:]).changes == compute_changes(*runs)
