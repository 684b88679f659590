"""Test a condition that fits a --pairwise sample. Other conditions may fit it just as well."""

from collections.abc import Iterator, Sequence

from envdoctor.analysis.conditions import Condition
from envdoctor.analysis.grid import Grid, cell_indexes
from envdoctor.matrix.model import Values
from envdoctor.matrix.selectors import Selector


def find_untested_axes(grid: Grid, condition: Condition, failing: int) -> list[int]:
    """Return the condition's axes that were never seen to end the failure on their own. `failing` has its cells."""
    outside = grid.all_cells & ~failing
    return [axis for axis in condition.values if not _has_neighbour(grid, condition, axis, outside)]


def _has_neighbour(grid: Grid, condition: Condition, axis: int, outside: int) -> bool:
    """Return whether a cell in `outside` differs from one of the condition's cells on this axis alone."""
    for index in cell_indexes(condition.cells):
        same = grid.match_values(index)
        if grid.intersect([outside, *same[:axis], *same[axis + 1 :]]):
            return True
    return False


def suggest_neighbours(grid: Grid, condition: Condition, axis: int, domains: Selector) -> Iterator[Values]:
    """Yield points that leave the condition on one axis alone, nearest first. If the axis matters, they pass."""
    name, position = grid.axes[axis].name, grid.axes[axis].listed_position
    outside = sorted(domains.get(name, frozenset()).difference(condition.values[axis]), key=position.__getitem__)
    for index in sorted(cell_indexes(condition.cells)):
        values = grid.cells[index].values
        distances = {value: abs(position[value] - position[values.get(name)]) for value in outside}
        for value in sorted(outside, key=distances.__getitem__):
            yield values | {name: value}


def suggest_variations(
    grid: Grid, condition: Condition, cover: Sequence[Condition], domains: Selector
) -> Iterator[Values]:
    """Yield points in the condition with values that it has not met: all at once, then each alone.

    If no other axis matters, they fail. The rest of the `cover` is avoided, since it would explain that too.
    """
    own_cells = condition.cells
    fixed_axes = set(condition.values)
    for other in cover:
        if other is not condition:
            own_cells &= ~other.cells
            fixed_axes.update(other.values)
    unmet = {}
    for index, axis in enumerate(grid.axes):
        for value, cells in axis.cells_with.items():
            if index not in fixed_axes and value in domains.get(axis.name, ()) and not cells & own_cells:
                unmet[axis.name] = str(value)
    values = grid.cells[next(cell_indexes(own_cells or condition.cells))].values
    yield values | unmet
    for name, value in unmet.items():
        yield values | {name: value}
