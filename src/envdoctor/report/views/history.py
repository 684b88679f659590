"""Summarize the stored runs of a matrix."""

from pathlib import Path

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.events import IMPORTANT_KINDS, Event, group_changes
from envdoctor.report.views.nightlies import GoodBuild, GoodBuildTracker
from envdoctor.report.views.stored_runs import StoredCell, read_stored_runs
from envdoctor.results.model import CellResult, Results, Timestamp

_MAX_EVENTS = 100
_MAX_SPANS = 60


class Span(Struct, gc=False):
    """Consecutive measurements of one cell with the same result."""

    outcome: Outcome
    signal: str | None
    signature: str | None
    flaky: bool
    first: Timestamp
    last: Timestamp
    runs: int = 1


class DatedEvent(Struct, frozen=True):
    """An event, with the name and time of its run."""

    run: str
    at: Timestamp
    event: Event


class History(Struct, frozen=True):
    """The latest `events`, newest first, and each cell's latest `spans`, oldest first."""

    runs: int
    events: list[DatedEvent]
    spans: dict[str, list[Span]]
    good_builds: list[GoodBuild]


def read_history(folder: Path, results: Results) -> History:
    """Build the history from the runs in `folder` and the latest results."""
    spans: dict[str, list[Span]] = {cell.id: [] for cell in results.cells}
    events: list[DatedEvent] = []
    nightlies = GoodBuildTracker(results)
    runs = 0
    for name, run in read_stored_runs(folder):
        runs += 1
        nightlies.add(run)
        for cell in run.cells:
            if cell.id in spans:
                _add_measurement(spans[cell.id], cell)
        important = [change for change in run.changes if change.kind in IMPORTANT_KINDS]
        if important:
            found = group_changes(important, {cell.id: cell.signature for cell in run.cells})
            events[:0] = [DatedEvent(name, run.finished or run.started, event) for event in found]
            del events[_MAX_EVENTS:]
    nightlies.add(results)
    for latest in results.cells:
        _add_measurement(spans[latest.id], latest)
    return History(runs, events, spans, nightlies.good_builds())


def _add_measurement(spans: list[Span], cell: StoredCell | CellResult) -> None:
    """Extend the last span if the result is the same, or else start a new one."""
    if not cell.outcome.measured:
        return
    last = spans[-1] if spans else None
    if last and (last.outcome, last.signature, last.flaky) == (cell.outcome, cell.signature, cell.flaky):
        # A result copied from an earlier run has its old date, and is not counted again.
        if cell.measured > last.last:
            last.last = cell.measured
            last.runs += 1
    else:
        spans.append(Span(cell.outcome, cell.signal, cell.signature, cell.flaky, cell.measured, cell.measured))
        del spans[:-_MAX_SPANS]
