"""Summarize a matrix in one sentence, with warnings about what the sentence leaves out."""

from collections import Counter
from datetime import timedelta
from typing import Literal

from msgspec import Struct

from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.report.views.marks import OUTDATED, Mark, is_unexpected, outcome_mark
from envdoctor.results.model import Results, Timestamp
from envdoctor.util import clock
from envdoctor.util.text import pluralize

STALE_AFTER_DAYS = 3

StatusTone = Literal["pass", "crash", "unknown"]

_VERBS = {
    Outcome.CRASH: ("crashes", "crash"),
    Outcome.FAIL: ("fails", "fail"),
    Outcome.TIMEOUT: ("times out", "time out"),
    Outcome.OOM: ("runs out of memory", "run out of memory"),
    Outcome.BUILD_FAILED: ("fails to build", "fail to build"),
}


class MatrixStatus(Struct, frozen=True):
    """The summary. `judged` counts the cells that passed or failed, and `newest` is the latest measurement's time."""

    tone: StatusTone
    text: str
    broken: int
    judged: int
    unexpected: int
    tally: list[tuple[Mark, int]]
    partial: str | None
    caveats: list[str]
    newest: Timestamp | None

    @property
    def warnings(self) -> list[str]:
        """Return the warnings for output that is read at once. A page checks for stale results when it is opened."""
        stale = f"Stale: nothing was measured in the last {STALE_AFTER_DAYS} days." if is_stale(self.newest) else None
        return [warning for warning in (stale, self.partial, *self.caveats) if warning]


def is_stale(timestamp: str | None) -> bool:
    """Return whether a timestamp is at least STALE_AFTER_DAYS old."""
    return timestamp is not None and timestamp <= clock.format_timestamp(clock.now() - timedelta(days=STALE_AFTER_DAYS))


def compute_status(results: Results) -> MatrixStatus:
    """Count the cells and return the matrix's status. Outdated cells are counted separately."""
    current = [cell for cell in results.cells if not cell.outdated]
    counts = Counter(cell.outcome for cell in current)
    broken = sum(counts[outcome] for outcome in WORST_FIRST)
    judged = broken + counts[Outcome.PASS]
    order = (*WORST_FIRST, Outcome.PASS, Outcome.UNINSTALLABLE, Outcome.UNAVAILABLE, Outcome.ERROR)
    tally = [(outcome_mark(outcome), counts[outcome]) for outcome in order]
    tally.append((OUTDATED, len(results.cells) - len(current)))
    dates = [cell.measured for cell in current if cell.outcome.measured]
    partial = _describe_partial_run(results)
    tone: StatusTone = "unknown"
    if broken:
        tone = "crash"
    elif judged and not partial:
        tone = "pass"
    return MatrixStatus(
        tone=tone,
        text=_describe_counts(results, counts, broken, judged) + (" so far" if partial else ""),
        broken=broken,
        judged=judged,
        unexpected=sum(map(is_unexpected, current)),
        tally=[(mark, number) for mark, number in tally if number],
        partial=partial,
        caveats=_list_caveats(results),
        newest=max(dates, default=None),
    )


def _describe_counts(results: Results, counts: Counter[Outcome], broken: int, judged: int) -> str:
    """Return a sentence such as "2 of 12 configurations crash"."""
    if not judged:
        if counts[Outcome.UNINSTALLABLE]:
            return f"Nothing ran: {pluralize(counts[Outcome.UNINSTALLABLE], 'configuration')} cannot be installed"
        return "Nothing was measured"
    kinds = [outcome for outcome in WORST_FIRST if counts[outcome]]
    if not kinds:
        singular, plural = "passes", "pass"
    elif len(kinds) == 1:
        singular, plural = _VERBS[kinds[0]]
    else:
        singular, plural = "is broken", "are broken"
    everything = judged == len(results.cells) and not results.pending
    noun = "configuration" if everything else "tested configuration"
    if judged == 1:
        return f"The one {noun} {singular}"
    if broken in (0, judged):
        quantity = "Both" if judged == 2 else f"All {judged:,}"
        return f"{quantity} {noun}s {plural}"
    return f"{broken:,} of {judged:,} {noun}s {singular if broken == 1 else plural}"


def _describe_partial_run(results: Results) -> str | None:
    """Return why the run is incomplete, or None if it is complete."""
    if results.pending:
        return f"Partial run: {pluralize(len(results.pending), 'configuration')} still to be measured."
    if results.finished is None:
        return "Partial run: it is in progress, or was interrupted."
    if results.shard and results.shard.count > 1:
        return f"Partial run: shard {results.shard.index} of {results.shard.count}."
    return None


def _list_caveats(results: Results) -> list[str]:
    """Return a sentence for each kind of result that does not come from the latest run."""
    inconclusive = sum(cell.lapse is not None for cell in results.cells)
    outdated = sum(cell.outdated for cell in results.cells)
    kept = [
        cell.measured
        for cell in results.cells
        if cell.measured < results.started and cell.outcome.measured and not (cell.lapse or cell.outdated)
    ]
    caveats = []
    if kept:
        caveats.append(f"Kept from earlier runs: {pluralize(len(kept), 'result')}, the oldest from {min(kept)[:10]}.")
    if inconclusive:
        caveats.append(
            f"The latest run gave no result for {pluralize(inconclusive, 'configuration')}, so an earlier one is shown."
        )
    if outdated:
        caveats.append(f"Not counted: {pluralize(outdated, 'result')} from a recipe that has since changed.")
    return caveats
