"""Add findings, fixes and changes to the results of a run."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.analysis.changes import compute_changes
from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import find_run_files, read_results
from envdoctor.results.model import Change, Results
from envdoctor.runner.cell_results import sort_cells
from envdoctor.util import clock

_MAX_RUNS_BACK = 14


def analyze_run(results: Results, earlier: Results | None, folder: Path, *, partial: bool = False) -> Results:
    """Return the results marked as finished, with findings, fixes, and the changes since `earlier`."""
    cells = sort_cells(results.cells, results.axes)
    results = analyze(replace(results, cells=cells, finished=clock.format_timestamp(clock.now())))
    return replace(results, changes=_find_changes(earlier, results, folder))


def _find_changes(before: Results | None, after: Results, folder: Path) -> list[Change]:
    if before is None:
        return []
    known = {cell.id for cell in before.cells}
    changes = compute_changes(_build_baseline(before, folder), after)
    return [change for change in changes if change.kind != "retired" or change.cell in known]


def _build_baseline(before: Results, folder: Path) -> Results:
    """Return `before` plus the discovered values that left the matrix since the last complete run.

    Without them, a night that measured nothing would hide a regression on the next night.
    """
    if not _has_discovered_values(before):
        return before
    run = before
    for path in reversed(find_run_files(folder)[-_MAX_RUNS_BACK:]):
        if not run.pending and all(cell.outcome.measured for cell in run.cells):
            break
        with suppress(EnvdoctorError):
            run = read_results(path)
            if run.host.platform != before.host.platform:
                break
            before = _restore_removed_values(before, run)
    return before


def _has_discovered_values(results: Results) -> bool:
    return any(value.group for axis in results.axis_info.values() for value in axis.values.values())


def _restore_removed_values(results: Results, older: Results) -> Results:
    """Add the discovered values that only `older` has, and their measured cells."""
    removed = set()
    axis_info = dict(results.axis_info)
    for axis, older_info in older.axis_info.items():
        if axis not in axis_info:
            continue
        restored = {}
        for value, value_info in older_info.values.items():
            if value_info.group and value not in results.axes.get(axis, ()):
                restored[value] = value_info
                removed.add((axis, value))
        axis_info[axis] = replace(axis_info[axis], values=restored | axis_info[axis].values)

    measured = {cell.id for cell in results.cells if cell.outcome.measured}
    cells = list(results.cells)
    for cell in older.cells:
        if cell.outcome.measured and cell.id not in measured and removed.intersection(cell.values.items()):
            cells.append(cell)
    return replace(results, cells=cells, axis_info=axis_info)
