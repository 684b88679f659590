"""The passing cells nearest to a failing one: fewest axes changed, then the nearest version, upgrades first."""

from bisect import bisect_left
from itertools import islice

from envdoctor.analysis.grid import Grid, GridAxis, Value, cell_set, members
from envdoctor.analysis.lock_diff import diff_locks
from envdoctor.outcome import Outcome
from envdoctor.results.model import Fix

MAX_FIXES = 3
# With more equally near cells than this, they are thinned axis by axis before they are ranked.
_MAX_RANKED = 48
_UP, _SIDEWAYS, _DOWN = range(3)


def compute_fixes(grid: Grid) -> dict[str, list[Fix]]:
    """By the id of each failing cell, smallest first."""
    passing = cell_set([index for index, cell in enumerate(grid.cells) if cell.outcome is Outcome.PASS])
    return {
        cell.id: [_fix(grid, index, other) for other in _nearest(grid, index, passing)]
        for index, cell in enumerate(grid.cells)
        if cell.outcome.failure
    }


def _nearest(grid: Grid, index: int, passing: int) -> list[int]:
    point = grid.points[index]
    candidates = _fewest_axes_away(grid, point, passing)
    for axis, value in zip(grid.axes, point, strict=True):
        if candidates.bit_count() > _MAX_RANKED:
            candidates &= _closest_on(axis, value, candidates)
    # Of several moves in one direction only the shortest is news.
    by_direction: dict[object, int] = {}
    for _, other, direction in sorted(_ranked(grid, point, other) for other in members(candidates)):
        by_direction.setdefault(direction, other)
    return list(by_direction.values())[:MAX_FIXES]


def _fewest_axes_away(grid: Grid, point: tuple[Value, ...], passing: int) -> int:
    same = [axis.cells_with[value] for axis, value in zip(grid.axes, point, strict=True)]
    # `within[i]`: the cells that differ on at most so many of the first i axes, one more with each round.
    within = [0] * (len(same) + 1)
    for _ in range(len(same) + 1):
        fewer, within = within, [passing]
        for index, cells in enumerate(same):
            within.append(within[index] & cells | fewer[index])
        if within[-1]:
            break
    return within[-1]


def _closest_on(axis: GridAxis, value: Value, candidates: int) -> int:
    """The cells with this value, with the candidates' next value on either side, or with a few that have no order."""
    here = axis.position.get(value)
    kept = axis.cells_with[value]
    loose = candidates & ~kept
    if here is not None:
        before = axis.cells_before
        above, below = loose & (before[-1] ^ before[here]), loose & before[here]
        loose ^= above | below
        if above:
            kept |= above & before[bisect_left(before, True, key=lambda cells: bool(cells & above))]
        if below:
            kept |= below & ~before[bisect_left(before, True, key=lambda cells: cells & below == below) - 1]
    others = (cells for cells in axis.cells_with.values() if cells & loose)
    return kept | sum(islice(others, MAX_FIXES if loose else 0))


def _ranked(grid: Grid, point: tuple[Value, ...], other: int) -> tuple[tuple[int, int], int, tuple[object, ...]]:
    steps = reluctance = 0
    direction: list[object] = []
    for axis, old, new in zip(grid.axes, point, grid.points[other], strict=True):
        if old == new:
            continue
        if old in axis.position and new in axis.position:
            distance = axis.position[new] - axis.position[old]
            steps += abs(distance)
            reluctance += _UP if distance > 0 else _DOWN
            direction.append((axis.name, distance > 0))
        else:
            steps += 1
            reluctance += _SIDEWAYS
            direction.append((axis.name, new))
    return (steps, reluctance), other, tuple(direction)


def _fix(grid: Grid, index: int, other: int) -> Fix:
    moves = zip(grid.axes, grid.points[index], grid.points[other], strict=True)
    change = {axis.name: new for axis, old, new in moves if new != old and new is not None}
    return Fix(grid.cells[other].id, change, diff_locks(grid.cells[index].lock, grid.cells[other].lock))
