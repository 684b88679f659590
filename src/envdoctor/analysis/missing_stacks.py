"""Group a crash that has no stack with a similar crash that has one.

A jump to an invalid address leaves no stack, so only the cells around the crash can show which bug it is.
"""

from collections import defaultdict

from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.grid import Grid
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult


def has_no_stack(cell: CellResult) -> bool:
    """Return whether a crash left no stack. An abort does not count, because its message may identify it."""
    return cell.signal not in (None, "SIGABRT") and not (cell.frames or cell.python_frames)


def infer_signatures(grid: Grid) -> dict[str, str | None]:
    """Return signatures for crashes that have no stack, by cell id.

    Such a crash takes the signature of the only other crash with the same program and signal, if one condition
    matches both.
    """
    crashes = defaultdict(list)
    for index, cell in enumerate(grid.cells):
        if cell.outcome is Outcome.CRASH:
            crashes[cell.signal, cell.process].append(index)
    finder = ConditionFinder(grid)
    inferred: dict[str, str | None] = {}
    for indexes in crashes.values():
        without_stack = [index for index in indexes if has_no_stack(grid.cells[index])]
        with_stack = [index for index in indexes if not has_no_stack(grid.cells[index])]
        signatures = {grid.cells[index].signature for index in with_stack}
        if without_stack and len(signatures) == 1 and _have_same_cause(finder, without_stack, with_stack):
            signature = signatures.pop()
            for index in without_stack:
                inferred[grid.cells[index].id] = signature
    return inferred


def _have_same_cause(finder: ConditionFinder, without_stack: list[int], with_stack: list[int]) -> bool:
    """Return whether each group, and both together, has a single condition, and all three share a clause."""
    clauses = []
    covers = [finder.find_cover(indexes) for indexes in (without_stack, with_stack, without_stack + with_stack)]
    for cover in covers:
        if len(cover) > 1:
            return False
        clauses.append({(axis, frozenset(values)) for axis, values in cover[0].values.items()})
    return bool(set.intersection(*clauses))
