"""The exit code of `matrix run` and `report merge`."""

from collections.abc import Sequence

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult


def exit_code(cells: Sequence[CellResult], *, strict: bool) -> int:
    """Return 0 if all is as expected, 1 if a cell is unexpected, or 3 if the run could not measure."""
    outcomes = {cell.latest_outcome for cell in cells}
    if Outcome.ERROR in outcomes or outcomes == {Outcome.UNAVAILABLE}:
        return 3
    if strict and Outcome.UNAVAILABLE in outcomes:
        return 3
    if any(cell.latest_outcome.measured and not cell.expected for cell in cells):
        return 1
    return 0
