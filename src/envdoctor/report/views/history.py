"""What a matrix's stored runs add up to."""

from pathlib import Path

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.events import NEWS, Event, events_of
from envdoctor.report.views.nightlies import GoodBuild, Nightlies
from envdoctor.report.views.stored_runs import StoredCell, stored_runs
from envdoctor.results.model import CellResult, Results, Timestamp

_MAX_EVENTS = 100
_MAX_SPANS = 60


class Span(Struct, gc=False):
    """Measurements in a row that all came out the same."""

    outcome: Outcome
    signal: str | None
    signature: str | None
    flaky: bool
    first: Timestamp
    last: Timestamp
    runs: int = 1


class DatedEvent(Struct, frozen=True):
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
    spans: dict[str, list[Span]] = {cell.id: [] for cell in results.cells}
    events: list[DatedEvent] = []
    nightlies = Nightlies(results)
    runs = 0
    for name, run in stored_runs(folder):
        runs += 1
        nightlies.add(run)
        for cell in run.cells:
            if cell.id in spans:
                _extend(spans[cell.id], cell)
        if news := [change for change in run.changes if change.kind in NEWS]:
            found = events_of(news, {cell.id: cell.signature for cell in run.cells})
            events[:0] = [DatedEvent(name, run.finished or run.started, event) for event in found]
            del events[_MAX_EVENTS:]
    nightlies.add(results)
    for latest in results.cells:
        _extend(spans[latest.id], latest)
    return History(runs, events, spans, nightlies.good_builds())


def _extend(spans: list[Span], cell: StoredCell | CellResult) -> None:
    if not cell.outcome.measured:
        return
    last = spans[-1] if spans else None
    if last and (last.outcome, last.signature, last.flaky) == (cell.outcome, cell.signature, cell.flaky):
        # A result that was only carried over keeps its date.
        if cell.measured > last.last:
            last.last = cell.measured
            last.runs += 1
    else:
        spans.append(Span(cell.outcome, cell.signal, cell.signature, cell.flaky, cell.measured, cell.measured))
        del spans[:-_MAX_SPANS]
