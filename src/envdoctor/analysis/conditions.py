"""The fewest and simplest conditions that cover one failure's cells, and no other cell.

Each starts from one failing cell, drops the axes that it can, and then takes in more values. Finding the least
cover is NP-hard, so candidates come from a sample of cells, and the effort is counted so that noise ends quickly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, islice, pairwise
from operator import and_, or_

from envdoctor.analysis.grid import Grid, Value, cell_set

# For the axes that matter, by index: the values that are covered.
Choices = dict[int, list[Value]]

_SAMPLE = 24
_AXIS_SETS_TRIED = 400
_AXIS_SETS_KEPT = 8
_COVERS_TRIED = 20_000
# Over one grid. Past it, each condition is the first that is found: still true, perhaps not the simplest.
_CAREFUL_SEARCHES = 250


@dataclass(frozen=True)
class Condition:
    choices: Choices
    cells: int

    @property
    def complexity(self) -> tuple[int, int, list[int]]:
        return len(self.choices), sum(map(len, self.choices.values())), sorted(self.choices)


class ConditionFinder:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._careful_searches = _CAREFUL_SEARCHES

    def cover(self, indexes: Sequence[int]) -> list[Condition]:
        failure = _Failure(self._grid, indexes)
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


class _Failure:
    def __init__(self, grid: Grid, indexes: Sequence[int]) -> None:
        self.grid = grid
        self.cells = cell_set(indexes)
        self.others = grid.everything ^ self.cells
        self.values = [list(dict.fromkeys(column)) for column in zip(*(grid.points[i] for i in indexes), strict=True)]

    def conditions_around(self, seed: int) -> Iterator[Condition]:
        """The values that one axis takes in can shut out another's, so each axis gets to go first."""
        for axes in self._sufficient_axes(seed) or [self._some_sufficient_axes(seed)]:
            for first in range(len(axes) or 1):
                yield self._widened(seed, axes[first:] + axes[:first])

    def condition_around(self, seed: int) -> Condition:
        return self._widened(seed, self._some_sufficient_axes(seed))

    def bridged(self, condition: Condition) -> Condition:
        """With the unmeasured versions that lie between two covered ones, so that they read as one range."""
        choices = dict(condition.choices)
        for index, values in condition.choices.items():
            axis = self.grid.axes[index]
            positions = sorted(axis.position[value] for value in values if value in axis.position)
            if gaps := [(low + 1, high) for low, high in pairwise(positions) if high > low + 1]:
                rest = self._shared([self.grid.axes[i].cells_among(v) for i, v in choices.items() if i != index])
                empty = [gap for gap in gaps if not rest & (axis.cells_before[gap[1]] ^ axis.cells_before[gap[0]])]
                choices[index] = [*values, *(value for start, end in empty for value in axis.ordered[start:end])]
        return Condition(choices, condition.cells)

    def _like(self, seed: int) -> list[int]:
        return [axis.cells_with[value] for axis, value in zip(self.grid.axes, self.grid.points[seed], strict=True)]

    def _shared(self, sets: Sequence[int]) -> int:
        return reduce(and_, sets, self.grid.everything)

    def _sufficient_axes(self, seed: int) -> list[list[int]]:
        """Sets of axes, none to spare, on which only this failure's cells agree with the seed."""
        like = self._like(seed)
        found: list[set[int]] = []
        by_size = (axes for size in range(len(like) + 1) for axes in combinations(range(len(like)), size))
        for axes in islice(by_size, _AXIS_SETS_TRIED):
            spare = any(smaller.issubset(axes) for smaller in found)
            if not spare and not reduce(and_, map(like.__getitem__, axes), self.others):
                found.append(set(axes))
        return [sorted(axes) for axes in found[:_AXIS_SETS_KEPT]]

    def _some_sufficient_axes(self, seed: int) -> list[int]:
        like = self._like(seed)
        axes = list(range(len(like)))
        for dropped in reversed(range(len(like))):
            if not reduce(and_, (like[index] for index in axes if index != dropped), self.others):
                axes.remove(dropped)
        return axes

    def _widened(self, seed: int, axes: Sequence[int]) -> Condition:
        like = self._like(seed)
        covered = {index: like[index] for index in axes}
        choices = {index: [self.grid.points[seed][index]] for index in axes}
        # Where there are holes, a value may find its first failing cell only after another axis has widened.
        for index in [*axes, *axes[:-1]]:
            axis = self.grid.axes[index]
            rest = self._shared([cells for other, cells in covered.items() if other != index])
            failing, others = rest & self.cells & ~covered[index], rest & self.others
            for value in self.values[index] if failing else ():
                cells = axis.cells_with[value]
                if not cells & others and cells & failing:
                    choices[index].append(value)
                    covered[index] |= cells
        return Condition(choices, self._shared(list(covered.values())))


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
