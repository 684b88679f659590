"""Choose the cells that --pairwise adds to its sample, to tell rival conditions apart."""

from collections.abc import Container, Iterable
from itertools import islice

from envdoctor.analysis.conditions import Condition
from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.failures import group_failures
from envdoctor.analysis.grid import Grid, cell_indexes, cell_set
from envdoctor.analysis.rivals import find_untested_axes, suggest_neighbours, suggest_variations
from envdoctor.matrix.model import Cell, Matrix, Values
from envdoctor.matrix.selectors import Selector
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
            if not group.find_unconfirmed():
                cover = finder.find_cover(group.indexes)
                for cell in _test_cover(grid, cover, plan.matrix, domains, known):
                    chosen[cell.id] = cell
    return list(chosen.values())


def _test_cover(
    grid: Grid, cover: list[Condition], matrix: Matrix, domains: Selector, known: Container[str]
) -> list[Cell]:
    """Return the cells for one condition only, since their results may change the others."""
    failing = cell_set([index for condition in cover for index in cell_indexes(condition.cells)])
    for condition in cover:
        questions = [suggest_variations(grid, condition, cover, domains)]
        for axis in find_untested_axes(grid, condition, failing):
            questions.append(suggest_neighbours(grid, condition, axis, domains))
        cells = [_find_new_cell(matrix, points, known) for points in questions]
        if any(cells):
            return [cell for cell in cells if cell]
    return []


def _find_new_cell(matrix: Matrix, points: Iterable[Values], known: Container[str]) -> Cell | None:
    for point in islice(points, _MAX_SUGGESTIONS):
        cell = find_cell_at(matrix, point)
        if cell and cell.id not in known:
            return cell
    return None
