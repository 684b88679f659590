"""A whole matrix in one sentence, and what that sentence leaves out."""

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

_VERBS = {
    Outcome.CRASH: ("crashes", "crash"),
    Outcome.FAIL: ("fails", "fail"),
    Outcome.TIMEOUT: ("times out", "time out"),
    Outcome.OOM: ("runs out of memory", "run out of memory"),
    Outcome.BUILD_FAILED: ("fails to build", "fail to build"),
}


class MatrixStatus(Struct, frozen=True):
    """`judged` counts only the cells that passed or failed. `newest` dates the last that learned anything."""

    tone: Literal["pass", "crash", "unknown"]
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
        """For outputs that are read when they are written. A page works out its own staleness."""
        stale = f"Stale: nothing was measured in the last {STALE_AFTER_DAYS} days." if is_stale(self.newest) else None
        return [warning for warning in (stale, self.partial, *self.caveats) if warning]


def is_stale(moment: str | None) -> bool:
    return moment is not None and moment <= clock.format_timestamp(clock.now() - timedelta(days=STALE_AFTER_DAYS))


def compute_status(results: Results) -> MatrixStatus:
    current = [cell for cell in results.cells if not cell.outdated]
    counts = Counter(cell.outcome for cell in current)
    broken = sum(counts[outcome] for outcome in WORST_FIRST)
    judged = broken + counts[Outcome.PASS]
    order = (*WORST_FIRST, Outcome.PASS, Outcome.UNINSTALLABLE, Outcome.UNAVAILABLE, Outcome.ERROR)
    tally = [(outcome_mark(outcome), counts[outcome]) for outcome in order]
    tally.append((OUTDATED, len(results.cells) - len(current)))
    dates = [cell.measured for cell in current if cell.outcome.measured]
    partial = _partial(results)
    return MatrixStatus(
        tone="crash" if broken else "pass" if judged and not partial else "unknown",
        text=_sentence(results, counts, broken, judged) + (" so far" if partial else ""),
        broken=broken,
        judged=judged,
        unexpected=sum(map(is_unexpected, current)),
        tally=[(mark, number) for mark, number in tally if number],
        partial=partial,
        caveats=_caveats(results),
        newest=max(dates, default=None),
    )


def _sentence(results: Results, counts: Counter[Outcome], broken: int, judged: int) -> str:
    if not judged:
        if counts[Outcome.UNINSTALLABLE]:
            return f"Nothing ran: {pluralize(counts[Outcome.UNINSTALLABLE], 'configuration')} cannot be installed"
        return "Nothing was measured"
    kinds = [outcome for outcome in WORST_FIRST if counts[outcome]]
    singular, plural = (
        ("passes", "pass") if not kinds else _VERBS[kinds[0]] if len(kinds) == 1 else ("is broken", "are broken")
    )
    everything = judged == len(results.cells) and not results.pending
    noun = "configuration" if everything else "tested configuration"
    if judged == 1:
        return f"The one {noun} {singular}"
    if broken in (0, judged):
        return f"{'Both' if judged == 2 else f'All {judged:,}'} {noun}s {plural}"
    return f"{broken:,} of {judged:,} {noun}s {singular if broken == 1 else plural}"


def _partial(results: Results) -> str | None:
    if results.pending:
        return f"Partial run: {pluralize(len(results.pending), 'configuration')} still to be measured."
    if results.finished is None:
        return "Partial run: it is under way, or was interrupted."
    if results.shard and results.shard.count > 1:
        return f"Partial run: shard {results.shard.index} of {results.shard.count}."
    return None


def _caveats(results: Results) -> list[str]:
    lapsed = sum(cell.lapse is not None for cell in results.cells)
    outdated = sum(cell.outdated for cell in results.cells)
    kept = [
        cell.measured
        for cell in results.cells
        if cell.measured < results.started and cell.outcome.measured and not (cell.lapse or cell.outdated)
    ]
    caveats = []
    if kept:
        caveats.append(f"Kept from earlier runs: {pluralize(len(kept), 'result')}, the oldest from {min(kept)[:10]}.")
    if lapsed:
        caveats.append(
            f"The latest try of {pluralize(lapsed, 'configuration')} learned nothing, so an earlier result is shown."
        )
    if outdated:
        caveats.append(f"Not counted: {pluralize(outdated, 'result')} from a recipe that has since changed.")
    return caveats
