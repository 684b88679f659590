"""The fewest and simplest conditions that cover all cells of one failure.

The least cover is NP-hard to find, so candidates come from a sample of cells, and the effort is capped.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations, islice
from operator import or_

from envdoctor.analysis.conditions import Condition, Failure
from envdoctor.analysis.grid import Grid

_SAMPLE = 24
_COVERS_TRIED = 20_000
# Over one grid. Past it, each condition is the first that is found: still true, perhaps not the simplest.
_CAREFUL_SEARCHES = 500


class ConditionFinder:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._careful_searches = _CAREFUL_SEARCHES

    def cover(self, indexes: Sequence[int]) -> list[Condition]:
        failure = Failure(self._grid, indexes)
        if self._careful_searches > 0:
            self._careful_searches -= 1
            if whole := min(failure.whole_conditions(), key=_complexity, default=None):
                return [failure.bridged(whole)]
        candidates: dict[int, Condition] = {}
        chosen: list[Condition] = []
        left = failure.cells
        while left and self._careful_searches > 0:
            uncovered = [index for index in indexes if left >> index & 1]
            for seed in uncovered[:: len(uncovered) // _SAMPLE + 1]:
                self._careful_searches -= 1
                for found in failure.conditions_around(seed):
                    candidates[found.cells] = min(candidates.get(found.cells, found), found, key=_complexity)
            best = min(candidates.values(), key=lambda found: (-(found.cells & left).bit_count(), found.complexity))
            chosen.append(best)
            left &= ~best.cells
        while left:
            chosen.append(failure.condition_around(left.bit_length() - 1))
            left &= ~chosen[-1].cells
        chosen = _without_redundant(chosen)
        return [failure.bridged(found) for found in _least(list(candidates.values()), chosen, failure.cells)]


def _complexity(condition: Condition) -> tuple[int, int, list[int]]:
    return condition.complexity


def _without_redundant(conditions: Sequence[Condition]) -> list[Condition]:
    later = [0]
    for condition in reversed(conditions):
        later.append(later[-1] | condition.cells)
    kept, covered = [], 0
    for condition, after in zip(conditions, reversed(later[:-1]), strict=True):
        if condition.cells & ~(covered | after):
            kept.append(condition)
            covered |= condition.cells
    return kept


def _least(candidates: Sequence[Condition], greedy: list[Condition], cells: int) -> list[Condition]:
    """Taking the largest first can cost a condition or an axis, so small covers are tried one by one."""
    covers = [greedy]
    if len(greedy) > 1:
        largest = sorted(candidates, key=lambda found: -found.cells.bit_count())[:_SAMPLE]
        sizes = range(2, min(len(greedy), len(largest)) + 1)
        tried = islice((cover for size in sizes for cover in combinations(largest, size)), _COVERS_TRIED)
        covers += [list(cover) for cover in tried if reduce(or_, [found.cells for found in cover]) == cells]
    return min(covers, key=lambda cover: (len(cover), sum(len(found.choices) for found in cover)))
