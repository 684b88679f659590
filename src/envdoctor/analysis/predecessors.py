"""Discovered values, such as nightlies, come and go: each takes over from the one before it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from operator import itemgetter, le
from typing import Any

from envdoctor.results.model import CellResult, Results
from envdoctor.util.versions import sort_key

Ranks = tuple[Any, ...]


class Predecessors:
    def __init__(self, before: Results, after: Results) -> None:
        # For each discovered value of each axis: its group, and its rank.
        self._discovered = {
            (axis, value): (own.group, position)
            for results in (before, after)
            for axis, info in results.axis_info.items()
            for value, own in info.values.items()
            if own.group is not None and (position := sort_key(value, info.order)) is not None
        }
        measured = [[cell for cell in results.cells if cell.outcome.measured] for results in (before, after)]
        self._known = {pair for cell in measured[0] for pair in cell.values.items()}
        self._cells = {cell.id: cell for cells in measured for cell in cells}
        self._current = {(axis, value) for axis, values in after.axes.items() for value in values}
        self._newest: dict[tuple[str, str], Any] = {}
        for pair in self._current & self._discovered.keys():
            group, position = self._discovered[pair]
            self._newest[pair[0], group] = max(position, self._newest.get((pair[0], group), position))
        self._lines = cache(self._lines_along)

    def predecessor(self, cell: CellResult) -> CellResult | None:
        """The newest measured cell that differs only in having older discovered values."""
        discovered = [pair for pair in cell.values.items() if pair in self._discovered]
        axes = tuple(axis for axis, _ in [pair for pair in discovered if pair not in self._known] or discovered)
        if not axes:
            return None
        key, ranks = self._place(cell, axes)
        line = self._lines(axes)[key]
        earlier = (line[index] for index in reversed(range(bisect_left(line, ranks, key=itemgetter(0)))))
        return next((other for other_ranks, other in earlier if all(map(le, other_ranks, ranks))), None)

    def superseded(self, cell: CellResult) -> bool:
        """Whether the cell left the grid only because a newer value was discovered."""
        for pair in cell.values.items():
            if pair in self._discovered and pair not in self._current:
                group, position = self._discovered[pair]
                if self._newest.get((pair[0], group), position) > position:
                    return True
        return False

    def _lines_along(self, axes: Sequence[str]) -> dict[object, list[tuple[Ranks, CellResult]]]:
        lines = defaultdict(list)
        for cell in self._cells.values():
            if all((axis, cell.values.get(axis)) in self._discovered for axis in axes):
                key, ranks = self._place(cell, axes)
                lines[key].append((ranks, cell))
        for line in lines.values():
            line.sort(key=itemgetter(0))
        return lines

    def _place(self, cell: CellResult, axes: Sequence[str]) -> tuple[object, Ranks]:
        groups, ranks = zip(*(self._discovered[axis, cell.values[axis]] for axis in axes), strict=True)
        return (groups, frozenset(pair for pair in cell.values.items() if pair[0] not in axes)), ranks
