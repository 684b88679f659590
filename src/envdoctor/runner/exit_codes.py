from collections.abc import Sequence

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult


def exit_code(cells: Sequence[CellResult], *, strict: bool) -> int:
    """0 as expected, 1 something is unexpected, 3 the run itself fell short."""
    outcomes = {cell.latest_outcome for cell in cells}
    if Outcome.ERROR in outcomes or outcomes == {Outcome.UNAVAILABLE} or (strict and Outcome.UNAVAILABLE in outcomes):
        return 3
    return 1 if any(cell.latest_outcome.measured and not cell.expected for cell in cells) else 0
