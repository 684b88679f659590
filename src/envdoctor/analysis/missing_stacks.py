"""A wild jump leaves no stack, so nothing in the crash says which bug it is. The cells around it may."""

from collections import defaultdict

from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.grid import Grid
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult


def has_no_stack(cell: CellResult) -> bool:
    """An abort is never a wild jump, and its message may name it."""
    return cell.signal not in (None, "SIGABRT") and not (cell.frames or cell.python_frames)


def infer_signatures(grid: Grid) -> dict[str, str | None]:
    """By cell id: the signature of the only other crash of that program and signal, if one condition holds both."""
    crashes = defaultdict(list)
    for index, cell in enumerate(grid.cells):
        if cell.outcome is Outcome.CRASH:
            crashes[cell.signal, cell.process].append(index)
    finder = ConditionFinder(grid)
    adopted: dict[str, str | None] = {}
    for indexes in crashes.values():
        lost = [index for index in indexes if has_no_stack(grid.cells[index])]
        known = [index for index in indexes if not has_no_stack(grid.cells[index])]
        signatures = {grid.cells[index].signature for index in known}
        if lost and len(signatures) == 1 and _one_cause(finder, lost, known):
            adopted |= dict.fromkeys((grid.cells[index].id for index in lost), signatures.pop())
    return adopted


def _one_cause(finder: ConditionFinder, lost: list[int], known: list[int]) -> bool:
    """Being neighbours is not enough: both must also depend on some axis in the same way."""
    covers = [finder.cover(indexes) for indexes in (lost, known, lost + known)]
    if any(len(cover) > 1 for cover in covers):
        return False
    clauses = [{(axis, frozenset(values)) for axis, values in cover[0].choices.items()} for cover in covers]
    return bool(set.intersection(*clauses))
