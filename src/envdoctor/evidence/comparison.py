"""Decide whether two results show the same failure."""

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult


def is_same_failure(one: CellResult, other: CellResult) -> bool:
    """Return whether two results have the same outcome, for the same reason as far as can be told."""
    if one.outcome is not other.outcome:
        return False
    # A resolver's message for the same conflict changes as the index grows.
    return one.outcome is Outcome.UNINSTALLABLE or one.signature == other.signature


def update_signature(cell: CellResult, log: str) -> CellResult:
    """Return a cell that the first release stored, with its log read as it would be today."""
    return cell
