"""What a run is compared with. A night that measured nothing must not hide the next night's regression."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envdoctor.analysis.changes import compute_changes
from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import read_results, run_files
from envdoctor.results.model import Change, Results

_MAX_RUNS_BACK = 14


def changes_since(before: Results | None, after: Results, folder: Path) -> list[Change]:
    if before is None:
        return []
    known = {cell.id for cell in before.cells}
    changes = compute_changes(_with_predecessors(before, folder), after)
    return [change for change in changes if change.kind != "retired" or change.cell in known]


def _with_predecessors(before: Results, folder: Path) -> Results:
    """Brings back discovered values that left the grid before the ones that took over were measured."""
    if not any(own.group for info in before.axis_info.values() for own in info.values.values()):
        return before
    run = before
    for path in reversed(run_files(folder)[-_MAX_RUNS_BACK:]):
        if not run.pending and all(cell.outcome.measured for cell in run.cells):
            break
        with suppress(EnvdoctorError):
            run = read_results(path)
            if run.host.platform != before.host.platform:
                break
            before = _with_gone_values(before, run)
    return before


def _with_gone_values(results: Results, older: Results) -> Results:
    gone = {
        (axis, value): own
        for axis, info in older.axis_info.items()
        for value, own in info.values.items()
        if own.group and axis in results.axis_info and value not in results.axes.get(axis, ())
    }
    known = {cell.id for cell in results.cells if cell.outcome.measured}
    cells = [
        cell
        for cell in older.cells
        if cell.outcome.measured and cell.id not in known and not gone.keys().isdisjoint(cell.values.items())
    ]
    axis_info = {
        axis: replace(info, values={value: own for (name, value), own in gone.items() if name == axis} | info.values)
        for axis, info in results.axis_info.items()
    }
    return replace(results, cells=[*results.cells, *cells], axis_info=axis_info)
