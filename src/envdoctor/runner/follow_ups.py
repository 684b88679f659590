"""Choose the cells that --pairwise adds to its sample, to tell rival conditions apart."""

from collections.abc import Container, Iterable
from itertools import islice

from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.failures import group_failures
from envdoctor.analysis.grid import Grid
from envdoctor.analysis.rivals import find_untested_axes, suggest_neighbours, suggest_variations
from envdoctor.matrix.model import Cell, Matrix, Values
from envdoctor.runner.plan import Plan, find_cell_at

# How many suggestions are looked at for one question. Some are excluded, and some could not be installed.
_MAX_SUGGESTIONS = 12


def choose_follow_ups(grid: Grid, plan: Plan, known: Container[str]) -> list[Cell]:
    """Return cells that are not `known`, and that test each failure's first condition that is still in doubt."""
    domains = {}
    for name in plan.matrix.axes:
        # The sample has every value that --only selects.
        domains[name] = frozenset(cell.values[name] for cell in plan.cells if name in cell.values)
    finder = ConditionFinder(grid)
    chosen: dict[str, Cell] = {}
    for whole_group in group_failures(grid):
        for group in whole_group.split_off_steady():
            if group.find_unconfirmed():
                continue
            for condition in finder.find_cover(group.indexes):
                questions = [suggest_variations(grid, condition, domains)]
                for axis in find_untested_axes(grid, condition):
                    questions.append(suggest_neighbours(grid, condition, axis, domains))
                cells = [cell for points in questions if (cell := _find_new_cell(plan.matrix, points, known))]
                chosen.update((cell.id, cell) for cell in cells)
                if cells:
                    break
    return list(chosen.values())


def _find_new_cell(matrix: Matrix, points: Iterable[Values], known: Container[str]) -> Cell | None:
    for point in islice(points, _MAX_SUGGESTIONS):
        cell = find_cell_at(matrix, point)
        if cell and cell.id not in known:
            return cell
    return None
