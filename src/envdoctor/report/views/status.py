"""Compute the one status of a matrix that the page, index, badge, terminal and Markdown all show."""

from collections import Counter
from datetime import timedelta
from typing import Literal

from msgspec import Struct

from envdoctor.history.cell_history import engine_name
from envdoctor.history.grid_size import count_cells
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.report.views.builds import find_fixed_regressions
from envdoctor.report.views.marks import NOT_MEASURED, OUTDATED, Mark, is_unexpected, outcome_mark
from envdoctor.report.views.wording import format_time
from envdoctor.results.model import CellResult, Results, Timestamp
from envdoctor.util import clock
from envdoctor.util.text import join_limited, one_line, pluralize

STALE_AFTER_DAYS = 3

StatusTone = Literal["pass", "crash", "fail", "unknown"]

_VERBS = {
    Outcome.CRASH: ("crashes", "crash"),
    Outcome.FAIL: ("fails", "fail"),
    Outcome.TIMEOUT: ("times out", "time out"),
    Outcome.OOM: ("runs out of memory", "run out of memory"),
    Outcome.BUILD_FAILED: ("fails to build", "fail to build"),
}


class MatrixStatus(Struct, frozen=True):
    """The status of a matrix.

    `tone` is "crash" if a cell is broken unexpectedly, "fail" if all failures are expected, "pass" if all cells
    have a recent result and none fails, and otherwise "unknown".
    """

    tone: StatusTone
    text: str
    # The same in a few words, for the badge.
    short_text: str
    broken: int
    unexpected: int
    # Cells that regressed in the latest run, and that no later build has fixed.
    regressed: int
    # Cells that the latest run tried and could not measure.
    no_result: int
    tally: list[tuple[Mark, int]]
    partial: str | None
    caveats: list[str]
    # When the oldest counted result was measured, and the newest if that was on a later day.
    oldest: Timestamp | None
    newest: Timestamp | None
    # The names of the measurements that differ between cells.
    varying: list[str] = []

    @property
    def facts(self) -> list[str]:
        """Return the short phrases that follow `text` everywhere."""
        facts = []
        if self.regressed:
            facts.append(f"{self.regressed:,} regressed")
        if self.unexpected:
            facts.append(f"{self.unexpected:,} unexpected")
        elif self.broken:
            facts.append("all as expected")
        if self.varying:
            facts.append(f"{join_limited(self.varying, 3)} {'differ' if self.varying[1:] else 'differs'}")
        if self.no_result:
            facts.append(f"no result for {self.no_result:,} in the latest run")
        return facts

    @property
    def age(self) -> str | None:
        """Say when the results were measured."""
        if self.oldest and self.newest:
            return f"oldest result measured {format_time(self.oldest)}"
        return self.oldest and f"measured {format_time(self.oldest)}"

    @property
    def stale_warning(self) -> str:
        """Return the warning for when the oldest result is stale."""
        return f"Stale: the oldest result is from {(self.oldest or '')[:10]}, more than {STALE_AFTER_DAYS} days ago."

    @property
    def warnings(self) -> list[str]:
        """Return the warnings for output that is read at once. A page checks for stale results when it is opened."""
        stale = self.stale_warning if is_stale(self.oldest) else None
        return [warning for warning in (stale, self.partial, *self.caveats) if warning]

    @property
    def urgency(self) -> tuple[bool, ...]:
        """Return a sort key that is greater for a matrix that needs attention sooner."""
        has_gaps = bool(self.no_result or self.partial or is_stale(self.oldest))
        is_news = self.regressed > 0 and not is_stale(self.newest or self.oldest)
        return is_news, self.unexpected > 0, has_gaps, self.tone == "unknown", self.broken > 0


def is_stale(timestamp: str | None) -> bool:
    """Return whether a timestamp is at least STALE_AFTER_DAYS old."""
    return timestamp is not None and timestamp <= clock.format_timestamp(clock.now() - timedelta(days=STALE_AFTER_DAYS))


def compute_status(results: Results) -> MatrixStatus:
    """Count the cells and return the matrix's status. Outdated cells are counted separately."""
    current = [cell for cell in results.cells if not cell.outdated]
    measured = [cell for cell in current if cell.outcome.measured]
    counts = Counter(cell.outcome for cell in current)
    total = count_cells(results)
    never_run = total - len({*(cell.id for cell in results.cells), *results.pending})
    order = (*WORST_FIRST, Outcome.PASS, Outcome.UNINSTALLABLE, Outcome.UNAVAILABLE, Outcome.ERROR)
    tally = [(outcome_mark(outcome), counts[outcome]) for outcome in order]
    tally += [(OUTDATED, len(results.cells) - len(current)), (NOT_MEASURED, total - len(results.cells))]
    unexpected = [cell for cell in current if is_unexpected(cell)]
    no_result = sum(not cell.latest_outcome.measured for cell in results.cells)
    oldest = min((cell.measured for cell in measured), default=None)
    newest = max((cell.measured for cell in measured), default="")
    partial = _describe_partial_run(results)
    broken = _count_broken(counts)

    gaps = ["stale"] if is_stale(oldest) else []
    if no_result == len(results.cells):
        gaps.append("no result in the latest run")
    elif no_result or partial or len(current) < len(results.cells):
        gaps.append("partial")
    not_installed = sum(cell.outcome is Outcome.UNINSTALLABLE for cell in unexpected)
    text = _describe_sample(counts, total) if never_run and measured else _describe_counts(counts, total)
    if not_installed and (broken or counts[Outcome.PASS]):
        text += f", {not_installed:,} cannot be installed"
    short_text = _describe_briefly(counts, total if never_run else None, unexpected)
    if results.variations:
        short_text += ", values differ"
    if measured:
        short_text = ", ".join([short_text, *gaps])
    return MatrixStatus(
        tone=_choose_tone(counts, unexpected, is_complete=not never_run and not gaps),
        text=text + (" so far" if partial else ""),
        short_text=short_text,
        broken=broken,
        unexpected=len(unexpected),
        regressed=_count_regressions(results),
        no_result=no_result,
        tally=[(mark, number) for mark, number in tally if number],
        partial=partial,
        caveats=_list_caveats(results),
        oldest=oldest,
        newest=newest if oldest and newest[:10] > oldest[:10] else None,
        varying=[one_line(variation.name) for variation in results.variations],
    )


def _count_broken(counts: Counter[Outcome]) -> int:
    return sum(counts[outcome] for outcome in WORST_FIRST)


def _count_regressions(results: Results) -> int:
    regressed = {change.cell for change in results.changes if change.kind == "regressed"}
    return len(regressed - find_fixed_regressions(results.changes))


def _choose_tone(counts: Counter[Outcome], unexpected: list[CellResult], *, is_complete: bool) -> StatusTone:
    if any(cell.outcome is not Outcome.PASS for cell in unexpected):
        return "crash"
    if unexpected or _count_broken(counts):
        return "fail"
    return "pass" if counts[Outcome.PASS] and is_complete else "unknown"


def _choose_verbs(counts: Counter[Outcome]) -> tuple[str, str]:
    """Return what the broken cells do, or that the cells pass, in the singular and the plural."""
    kinds = [outcome for outcome in WORST_FIRST if counts[outcome]]
    if not kinds:
        return "passes", "pass"
    return _VERBS[kinds[0]] if len(kinds) == 1 else ("is broken", "are broken")


def _describe_sample(counts: Counter[Outcome], total: int) -> str:
    """Return a sentence such as "26 of 368 tested: 2 crash", for a matrix with cells that were never run."""
    tested = sum(number for outcome, number in counts.items() if outcome.measured)
    number = _count_broken(counts) or counts[Outcome.PASS]
    singular, plural = _choose_verbs(counts)
    found = f"{number:,} {singular if number == 1 else plural}" if number else "nothing can be installed"
    return f"{tested:,} of {total:,} tested: {found}"


def _describe_counts(counts: Counter[Outcome], total: int) -> str:
    """Return a sentence such as "2 of 12 configurations crash"."""
    broken = _count_broken(counts)
    judged = broken + counts[Outcome.PASS]
    if not judged:
        if counts[Outcome.UNINSTALLABLE]:
            return f"Nothing ran: {pluralize(counts[Outcome.UNINSTALLABLE], 'configuration')} cannot be installed"
        return "Nothing was measured"
    singular, plural = _choose_verbs(counts)
    noun = "configuration" if judged == total else "tested configuration"
    if judged == 1:
        return f"The one {noun} {singular}"
    if broken in (0, judged):
        quantity = "Both" if judged == 2 else f"All {judged:,}"
        return f"{quantity} {noun}s {plural}"
    return f"{broken:,} of {judged:,} {noun}s {singular if broken == 1 else plural}"


def _describe_briefly(counts: Counter[Outcome], total: int | None, unexpected: list[CellResult]) -> str:
    """Return the counts in a few words. `total` is given if some cells were never run."""
    broken, passing = _count_broken(counts), counts[Outcome.PASS]
    tested = broken + passing + counts[Outcome.UNINSTALLABLE]
    parts = [f"{tested:,} of {total:,} tested"] if total and tested else []
    if broken:
        of_all = "" if parts else f" of {broken + passing:,}"
        parts.append(f"{broken:,}{of_all} broken" + ("" if unexpected else " as expected"))
    elif passing:
        parts.append(f"{passing:,} passing")
    for outcome, words in ((Outcome.UNINSTALLABLE, "uninstallable"), (Outcome.PASS, "unexpectedly passing")):
        if number := sum(cell.outcome is outcome for cell in unexpected):
            parts.append(f"{number:,} {words}")
    return ", ".join(parts) or ("nothing ran" if tested else "not measured")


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
    engines = sorted({engine_name(cell.engine) for cell in results.cells if cell.engine})
    if len(engines) > 1:
        caveats.append(f"The results come from different engines: {' and '.join(engines)}.")
    return caveats
