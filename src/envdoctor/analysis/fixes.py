"""Find the fixes for a failing cell: the passing cells nearest to it.

Nearest means the fewest axes changed, then the fewest versions moved, and then upgrades before downgrades.
Of the nearest few, the one that changes the fewest packages comes first.
"""

from bisect import bisect_left
from itertools import islice

from envdoctor.analysis.grid import Grid, GridAxis, Value, cell_indexes
from envdoctor.evidence.cells import diff_locks
from envdoctor.results.model import Fix

MAX_FIXES = 3
# More candidates than this are reduced before they are ranked. Otherwise a long axis takes quadratic time.
_MAX_CANDIDATES = 48
# What a change on one axis costs. It decides between fixes that are equally near.
_UPGRADE_COST = 0
_UNORDERED_COST = 1
_DOWNGRADE_COST = 2

Point = tuple[Value, ...]


def compute_fixes(grid: Grid, failing: int) -> dict[str, list[Fix]]:
    """Return the fixes for each of a set of cells, by cell id, smallest change first."""
    fixes = {}
    for index in cell_indexes(failing):
        found = [build_fix(grid, index, other) for other in find_nearest_passes(grid, index)]
        found.sort(key=lambda fix: len(fix.packages))
        fixes[grid.cells[index].id] = found[:MAX_FIXES]
    return fixes


def find_nearest_passes(grid: Grid, index: int, passing: int | None = None) -> list[int]:
    """Return the indexes of the passing cells nearest to a cell, the nearest first. `passing` says which count."""
    point = grid.points[index]
    candidates = grid.find_nearest(index, grid.passing if passing is None else passing)
    for axis, value in zip(grid.axes, point, strict=True):
        if candidates.bit_count() > _MAX_CANDIDATES:
            candidates = _keep_nearest_on_axis(axis, value, candidates)
    ranked = []
    for other in cell_indexes(candidates):
        distance, direction = _measure_move(grid, point, grid.points[other])
        ranked.append((distance, other, direction))
    # Of several moves in the same direction, only the shortest is useful.
    nearest_by_direction: dict[object, int] = {}
    for _, other, direction in sorted(ranked):
        nearest_by_direction.setdefault(direction, other)
    return list(nearest_by_direction.values())[: 2 * MAX_FIXES]


def _keep_nearest_on_axis(axis: GridAxis, value: Value, candidates: int) -> int:
    """Keep the candidates with this value, with the nearest value on each side, or with a few unordered values."""
    kept = axis.cells_with[value]
    rest = candidates & ~kept
    position = axis.position.get(value)
    if position is not None:
        before = axis.cells_before
        below = rest & before[position]
        above = rest & (before[-1] ^ before[position])
        rest ^= above | below
        # Each set in `before` contains the previous one, so a binary search works.
        if above:
            first_with_any = bisect_left(before, True, key=lambda cells: bool(cells & above))
            kept |= above & before[first_with_any]
        if below:
            first_with_all = bisect_left(before, True, key=lambda cells: (cells & below) == below)
            kept |= below & ~before[first_with_all - 1]
    if rest:
        unordered = (cells for cells in axis.cells_with.values() if cells & rest)
        for cells in islice(unordered, MAX_FIXES):
            kept |= cells
    return candidates & kept


def _measure_move(grid: Grid, start: Point, end: Point) -> tuple[tuple[int, int], tuple[object, ...]]:
    """Return a move's distance, as (steps, cost), and its direction: up, down or the new value, on each axis."""
    steps = cost = 0
    direction: list[object] = []
    for axis, old, new in zip(grid.axes, start, end, strict=True):
        if old == new:
            continue
        if old in axis.position and new in axis.position:
            offset = axis.position[new] - axis.position[old]
            steps += abs(offset)
            cost += _UPGRADE_COST if offset > 0 else _DOWNGRADE_COST
            direction.append((axis.name, offset > 0))
        else:
            steps += 1
            cost += _UNORDERED_COST
            direction.append((axis.name, new))
    return (steps, cost), tuple(direction)


def build_fix(grid: Grid, failing: int, passing: int) -> Fix:
    """Return the change from one cell to another."""
    change = {}
    for axis, old, new in zip(grid.axes, grid.points[failing], grid.points[passing], strict=True):
        if new != old and new is not None:
            change[axis.name] = new
    return Fix(grid.cells[passing].id, change, diff_locks(grid.cells[failing].lock, grid.cells[passing].lock))
