"""Compute the one status of a matrix that the page, index, badge, terminal and Markdown all show."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Literal

from msgspec import Struct

from envdoctor.analysis.grid import count_cells
from envdoctor.analysis.sentences import VERBS
from envdoctor.history.cell_history import engine_name
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.report.views.history import find_fixed_regressions
from envdoctor.report.views.wording import NOT_MEASURED, OUTDATED, Mark, is_unexpected, outcome_mark
from envdoctor.results.model import CellResult, Results, Timestamp
from envdoctor.util import clock
from envdoctor.util.text import join_limited, one_line, pluralize

STALE_AFTER_DAYS = 3
_TRIED = "last tried"

StatusTone = Literal["pass", "crash", "fail", "unknown"]


class Counts:
    """The outcomes of the cells that are not outdated. A cell is `tested` if it passed or is broken.

    The verdict, the badge and each table use these counts, so they add up.
    """

    def __init__(self, cells: Iterable[CellResult]) -> None:
        self.outcomes = Counter(cell.outcome for cell in cells if not cell.outdated)
        self.broken = sum(self.outcomes[outcome] for outcome in WORST_FIRST)
        self.passing = self.outcomes[Outcome.PASS]
        self.tested = self.broken + self.passing
        self.uninstallable = self.outcomes[Outcome.UNINSTALLABLE]

    def describe_table(self) -> str:
        """Return text such as "2 of 8 failing, 1 cannot be installed". grid.js has the same words."""
        parts = [f"{self.broken} of {self.tested} failing"] if self.tested else []
        if self.uninstallable:
            parts.append(f"{self.uninstallable} cannot be installed")
        return ", ".join(parts) or "no results"

    def describe_matrix(self, total: int, *, is_sample: bool) -> str:
        """Return a sentence such as "2 of 12 configurations crash", or "26 of 368 tested: 2 crash" for a sample."""
        if not self.tested:
            if self.uninstallable:
                return f"Nothing ran: {pluralize(self.uninstallable, 'configuration')} cannot be installed"
            return "Nothing was measured"
        kinds = [outcome for outcome in WORST_FIRST if self.outcomes[outcome]] or [Outcome.PASS]
        singular, _, plural = VERBS[kinds[0]] if len(kinds) == 1 else ("is broken", "was broken", "are broken")
        number = self.broken or self.passing
        verb = singular if number == 1 else plural
        noun = "configuration" if self.tested == total else "tested configuration"
        if is_sample:
            return f"{self.tested:,} of {total:,} tested: {number:,} {verb}"
        if number < self.tested:
            return f"{number:,} of {self.tested:,} {noun}s {verb}"
        quantity = {1: f"The one {noun}", 2: f"Both {noun}s"}.get(number, f"All {number:,} {noun}s")
        return f"{quantity} {verb}"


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
    # The short phrases that follow `text` everywhere.
    facts: list[str]
    tally: list[tuple[Mark, int]]
    partial: str | None
    caveats: list[str]
    # Some cells have no recent result.
    has_gaps: bool
    # When the oldest and the newest counted result were measured. With no result, both are the time of the run.
    oldest: Timestamp
    newest: Timestamp
    # The words that come before `oldest`.
    age_label: str
    stale: bool

    @property
    def stale_warning(self) -> str:
        """Return the warning for when the oldest result is stale."""
        subject = "the last run" if self.age_label == _TRIED else "the oldest result"
        return f"Stale: {subject} is from {self.oldest[:10]}, more than {STALE_AFTER_DAYS} days ago."

    @property
    def warnings(self) -> list[str]:
        """Return the warnings for output that is read at once. A page checks for stale results when it is opened."""
        return [warning for warning in (self.stale and self.stale_warning, self.partial, *self.caveats) if warning]


def is_stale(timestamp: str) -> bool:
    """Return whether a timestamp is at least STALE_AFTER_DAYS old."""
    return timestamp <= clock.format_timestamp(clock.now() - timedelta(days=STALE_AFTER_DAYS))


def compute_status(results: Results) -> MatrixStatus:
    """Count the cells and return the matrix's status. Outdated cells are counted separately."""
    counts = Counts(results.cells)
    total = count_cells(results)
    is_sample = total > len({*(cell.id for cell in results.cells), *results.pending})
    outdated = sum(cell.outdated for cell in results.cells)
    order = (*WORST_FIRST, Outcome.PASS, Outcome.UNINSTALLABLE, Outcome.UNAVAILABLE, Outcome.ERROR)
    tally = [(outcome_mark(outcome), counts.outcomes[outcome]) for outcome in order]
    tally += [(OUTDATED, outdated), (NOT_MEASURED, total - len(results.cells))]
    unexpected = Counts(filter(is_unexpected, results.cells))
    regressed = {change.cell for change in results.changes if change.kind == "regressed"}
    regressed -= find_fixed_regressions(results.changes)
    no_result = sum(not cell.latest_outcome.measured for cell in results.cells)
    times = sorted(cell.measured for cell in results.cells if cell.outcome.measured and not cell.outdated)
    oldest, newest = (times[0], times[-1]) if times else (results.started, results.started)
    partial = _describe_partial_run(results)

    gaps = ["stale"] if is_stale(oldest) else []
    if times and no_result == len(results.cells):
        gaps.append("no result in the latest run")
    elif times and (no_result or partial or outdated):
        gaps.append("partial")
    text = counts.describe_matrix(total, is_sample=is_sample)
    if unexpected.uninstallable and counts.tested:
        text += f", {unexpected.uninstallable:,} cannot be installed"
    briefly = _describe_briefly(counts, unexpected, total if is_sample else None)
    if results.variations:
        briefly += ", values differ"
    return MatrixStatus(
        tone=_choose_tone(counts, unexpected, is_complete=not is_sample and not gaps),
        text=text + (" so far" if partial else ""),
        short_text=", ".join([briefly, *gaps]),
        broken=counts.broken,
        unexpected=unexpected.outcomes.total(),
        regressed=len(regressed),
        facts=_list_facts(results, len(regressed), unexpected.outcomes.total(), counts.broken, no_result),
        tally=[(mark, number) for mark, number in tally if number],
        partial=partial,
        caveats=_list_caveats(results),
        has_gaps=bool(no_result or partial or is_stale(oldest)),
        oldest=oldest,
        newest=newest,
        age_label=_TRIED if not times else "oldest result measured" if oldest[:10] < newest[:10] else "measured",
        stale=is_stale(oldest),
    )


def _choose_tone(counts: Counts, unexpected: Counts, *, is_complete: bool) -> StatusTone:
    if unexpected.broken or unexpected.uninstallable:
        return "crash"
    if unexpected.passing or counts.broken:
        return "fail"
    return "pass" if counts.passing and is_complete else "unknown"


def _describe_briefly(counts: Counts, unexpected: Counts, total: int | None) -> str:
    """Return the counts in a few words. `total` is given if some cells were never run."""
    parts = [f"{counts.tested:,} of {total:,} tested"] if total and counts.tested else []
    if counts.broken:
        of_all = "" if parts else f" of {counts.tested:,}"
        parts.append(f"{counts.broken:,}{of_all} broken" + ("" if unexpected.outcomes else " as expected"))
    elif counts.passing:
        parts.append(f"{counts.passing:,} passing")
    others = {"uninstallable": unexpected.uninstallable, "unexpectedly passing": unexpected.passing}
    parts += [f"{number:,} {words}" for words, number in others.items() if number]
    return ", ".join(parts) or ("nothing ran" if counts.uninstallable else "not measured")


def _list_facts(results: Results, regressed: int, unexpected: int, broken: int, no_result: int) -> list[str]:
    varying = [one_line(variation.name) for variation in results.variations]
    doubtful = sum(bool(cell.doubtful_runs) and not cell.outdated for cell in results.cells)
    facts = [
        regressed and f"{regressed:,} regressed",
        f"{unexpected:,} unexpected" if unexpected else broken and "all as expected",
        doubtful and f"{doubtful:,} flaky and waiting for more runs",
        varying and f"{join_limited(varying, 3)} {'differ' if varying[1:] else 'differs'}",
        no_result and f"no result for {no_result:,} in the latest run",
    ]
    return [str(fact) for fact in facts if fact]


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
    counted = [cell for cell in results.cells if cell.outcome.measured and not (cell.lapse or cell.outdated)]
    kept = [cell.measured for cell in counted if cell.measured < results.started]
    caveats = []
    if kept:
        caveats.append(f"Kept from earlier runs: {pluralize(len(kept), 'result')}, the oldest from {min(kept)[:10]}.")
    if inconclusive:
        cells = pluralize(inconclusive, "configuration")
        caveats.append(f"The latest run gave no result for {cells}, so an earlier one is shown.")
    if outdated:
        caveats.append(f"Not counted: {pluralize(outdated, 'result')} from a recipe that has since changed.")
    engines = sorted({engine_name(cell.engine) for cell in results.cells if cell.engine})
    if len(engines) > 1:
        caveats.append(f"The results come from different engines: {' and '.join(engines)}.")
    return caveats
