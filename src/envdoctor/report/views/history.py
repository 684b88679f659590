"""Summarize the stored runs of a matrix."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.history.cell_history import history_key
from envdoctor.history.stored_runs import (
    HISTORY_FILE,
    GoodBuild,
    RunSummary,
    StoredCell,
    StoredRun,
    name_good_builds,
    read_stored_runs,
    update_good_builds,
)
from envdoctor.outcome import Outcome
from envdoctor.report.views.events import IMPORTANT_KINDS, Event, group_changes
from envdoctor.results.model import CellResult, Results, Timestamp
from envdoctor.util.fs import read_json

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
    """An event, with the name and time of the run that first reported it, and its first cell in that run."""

    run: str
    at: Timestamp
    first_cell: str
    event: Event


class History(Struct, frozen=True):
    """The latest `events`, newest first, and each cell's latest `spans`, oldest first."""

    runs: int
    events: list[DatedEvent]
    spans: dict[str, list[Span]]
    good_builds: list[tuple[str, GoodBuild | None]]


def read_history(folder: Path, results: Results) -> History:
    """Build the history from the runs in `folder` and the latest results."""
    spans: dict[str, list[Span]] = {cell.id: [] for cell in results.cells}
    spans_by_key = {history_key(name): cell_spans for name, cell_spans in spans.items()}
    summary = read_json(folder / HISTORY_FILE, RunSummary) or RunSummary()
    good_builds = summary.good_builds
    events: list[DatedEvent] = []
    latest: list[DatedEvent] = []
    runs = 0
    for name, run in read_stored_runs(folder):
        runs += 1
        if name > summary.last_run:
            good_builds = update_good_builds(good_builds, run)
        changed = {change.cell for change in run.changes if change.kind == "changed"}
        for cell in run.cells:
            cell_spans = spans[cell.id] if cell.id in spans else spans_by_key.get(history_key(cell.id))
            if cell_spans is not None:
                _add_measurement(cell_spans, cell, changed)
        # If the run that it completes was deleted, its events keep that run's name, and so their ids in the feed.
        first_name = run.continues if run.continues and runs == 1 else name
        latest = _add_events(events, first_name, run, latest if run.continues else [])
    for result in results.cells:
        _add_measurement(spans[result.id], result, set())
    return History(runs, events, spans, name_good_builds(good_builds, results))


def _add_events(events: list[DatedEvent], name: str, run: StoredRun, previous: list[DatedEvent]) -> list[DatedEvent]:
    """Add a run's events to `events`, and return them. One that continues an event in `previous` replaces it."""
    important = [change for change in run.changes if change.kind in IMPORTANT_KINDS or change.withdraws]
    withdrawn = {change.before_cell or change.cell for change in important if change.withdraws}
    for dated in reversed(events) if withdrawn else ():
        cells = {change.cell for change in dated.event.changes}
        if dated.event.kind == "regressed" and cells <= withdrawn:
            events.remove(dated)
        withdrawn -= cells
    if not important:
        return []
    new, updated = [], []
    for event in group_changes(important, {cell.id: cell.signature for cell in run.cells}):
        old = next((dated for dated in previous if dated in events and _is_same_event(dated.event, event)), None)
        if old:
            updated.append(replace(old, event=event))
            events[events.index(old)] = updated[-1]
            previous = [dated for dated in previous if dated is not old]
        else:
            new.append(DatedEvent(name, run.finished or run.started, event.changes[0].cell, event))
    # A regression that a later build of the same run fixed is the older of the two.
    events[:0] = sorted(new, key=lambda dated: dated.event.is_over)
    del events[_MAX_EVENTS:]
    return new + updated


def _is_same_event(old: Event, new: Event) -> bool:
    cells = {change.cell for change in old.changes}
    return old.kind == new.kind and (old.cause == new.cause or any(change.cell in cells for change in new.changes))


def _add_measurement(spans: list[Span], cell: StoredCell | CellResult, changed: set[str]) -> None:
    """Extend the last span if the result is the same, or else start a new one."""
    if not cell.outcome.measured:
        return
    last = spans[-1] if spans else None
    # One failure can have different signatures in two runs, so the run's changes say whether it is another failure.
    is_other_failure = last and cell.id in changed and last.signature != cell.signature
    result = (cell.outcome, cell.signal, cell.flaky)
    if last and not is_other_failure and (last.outcome, last.signal, last.flaky) == result:
        last.signature = cell.signature
        # A result copied from an earlier run has its old date, and is not counted again.
        if cell.measured > last.last:
            last.last = cell.measured
            last.runs += 1
    else:
        spans.append(Span(cell.outcome, cell.signal, cell.signature, cell.flaky, cell.measured, cell.measured))
        del spans[:-_MAX_SPANS]
