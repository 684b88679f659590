"""Count cells. The verdict, the badge and each table use these counts, so they add up."""

from collections import Counter
from collections.abc import Iterable

from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import CellResult
from envdoctor.util.text import pluralize

_VERBS = {
    Outcome.PASS: ("passes", "pass"),
    Outcome.CRASH: ("crashes", "crash"),
    Outcome.FAIL: ("fails", "fail"),
    Outcome.TIMEOUT: ("times out", "time out"),
    Outcome.OOM: ("runs out of memory", "run out of memory"),
    Outcome.BUILD_FAILED: ("fails to build", "fail to build"),
}


class Counts:
    """The outcomes of the cells that are not outdated. A cell is `tested` if it passed or is broken."""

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
        singular, plural = _VERBS[kinds[0]] if len(kinds) == 1 else ("is broken", "are broken")
        number = self.broken or self.passing
        verb = singular if number == 1 else plural
        noun = "configuration" if self.tested == total else "tested configuration"
        if is_sample:
            return f"{self.tested:,} of {total:,} tested: {number:,} {verb}"
        if number < self.tested:
            return f"{number:,} of {self.tested:,} {noun}s {verb}"
        quantity = {1: f"The one {noun}", 2: f"Both {noun}s"}.get(number, f"All {number:,} {noun}s")
        return f"{quantity} {verb}"
