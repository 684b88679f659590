"""Conditions that hold for cells of one failure, and for no other cell.

Each starts from one failing cell, or from all, drops the axes that it can, and then takes in more values.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations, islice, pairwise
from operator import and_

from msgspec import Struct

from envdoctor.analysis.grid import Grid, Value, cell_set

# For the axes that matter, by index: the values that are covered.
Choices = dict[int, list[Value]]

_AXIS_SETS_TRIED = 400
_AXIS_SETS_KEPT = 8


class Condition(Struct, frozen=True):
    choices: Choices
    cells: int

    @property
    def complexity(self) -> tuple[int, int, list[int]]:
        return len(self.choices), sum(map(len, self.choices.values())), sorted(self.choices)


class Failure:
    def __init__(self, grid: Grid, indexes: Sequence[int]) -> None:
        self.grid = grid
        self.cells = cell_set(indexes)
        self.others = grid.everything ^ self.cells
        self.values = [list(dict.fromkeys(column)) for column in zip(*(grid.points[i] for i in indexes), strict=True)]

    def whole_conditions(self) -> Iterator[Condition]:
        """Those that cover every cell of the failure."""
        spans = [axis.cells_among(values) for axis, values in zip(self.grid.axes, self.values, strict=True)]
        if not self._shared(spans) & self.others:
            for axes in self._sufficient_axes(spans):
                yield Condition({index: self.values[index] for index in axes}, self.cells)

    def conditions_around(self, seed: int) -> Iterator[Condition]:
        """The values that one axis takes in can shut out another's, so each axis gets to go first."""
        for axes in self._sufficient_axes(self._like(seed)):
            for first in range(len(axes) or 1):
                yield self._widened(seed, axes[first:] + axes[:first])

    def condition_around(self, seed: int) -> Condition:
        return self._widened(seed, self._some_sufficient_axes(self._like(seed)))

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

    def _sufficient_axes(self, like: Sequence[int]) -> list[list[int]]:
        """Given a set of cells for each axis: axes, none to spare, whose sets share only this failure's cells."""
        found: list[set[int]] = []
        by_size = (axes for size in range(len(like) + 1) for axes in combinations(range(len(like)), size))
        for axes in islice(by_size, _AXIS_SETS_TRIED):
            spare = any(smaller.issubset(axes) for smaller in found)
            if not spare and not reduce(and_, map(like.__getitem__, axes), self.others):
                found.append(set(axes))
        return [sorted(axes) for axes in found[:_AXIS_SETS_KEPT]] or [self._some_sufficient_axes(like)]

    def _some_sufficient_axes(self, like: Sequence[int]) -> list[int]:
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
