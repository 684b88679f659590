"""Match a newly discovered value, such as a nightly build, with the value that it replaces."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from operator import itemgetter
from typing import Any

from envdoctor.results.model import CellResult, Results
from envdoctor.util.versions import sort_key

SortKeys = tuple[Any, ...]


class Predecessors:
    """Finds the cell to compare with when a discovered value is new in the run `after`."""

    def __init__(self, before: Results, after: Results) -> None:
        # The group and the sort key of each discovered (axis, value).
        self._discovered: dict[tuple[str, str], tuple[str, Any]] = {}
        self._add_discovered_values(before)
        self._add_discovered_values(after)

        self._measured_cells = {cell.id: cell for cell in (*before.cells, *after.cells) if cell.outcome.measured}
        self._measured_before: set[tuple[str, str]] = set()
        for cell in before.cells:
            if cell.outcome.measured:
                self._measured_before.update(cell.values.items())

        self._current: set[tuple[str, str]] = set()
        for axis, values in after.axes.items():
            self._current.update((axis, value) for value in values)
        # The highest sort key in each (axis, group) of the current matrix.
        self._newest: dict[tuple[str, str], Any] = {}
        for axis, value in self._current & self._discovered.keys():
            group, key = self._discovered[axis, value]
            self._newest[axis, group] = max(key, self._newest.get((axis, group), key))
        self._series = cache(self._build_series)

    def find(self, cell: CellResult) -> CellResult | None:
        """Return the newest measured cell that differs only in having older discovered values."""
        discovered = [pair for pair in cell.values.items() if pair in self._discovered]
        if not discovered:
            return None
        new = [pair for pair in discovered if pair not in self._measured_before]
        axes = tuple(axis for axis, _ in new or discovered)
        series_id, keys = self._locate(cell, axes)
        series = self._series(axes)[series_id]
        for index in reversed(range(bisect_left(series, keys, key=itemgetter(0)))):
            other_keys, other = series[index]
            if all(theirs <= ours for theirs, ours in zip(other_keys, keys, strict=True)):
                return other
        return None

    def is_superseded(self, cell: CellResult) -> bool:
        """Return whether the cell left the matrix only because a newer value was discovered."""
        for axis, value in cell.values.items():
            if (axis, value) in self._discovered and (axis, value) not in self._current:
                group, key = self._discovered[axis, value]
                if self._newest.get((axis, group), key) > key:
                    return True
        return False

    def _add_discovered_values(self, results: Results) -> None:
        for axis, axis_info in results.axis_info.items():
            for value, info in axis_info.values.items():
                if info.group is None:
                    continue
                key = sort_key(value, axis_info.order)
                if key is not None:
                    self._discovered[axis, value] = (info.group, key)

    def _build_series(self, axes: Sequence[str]) -> dict[object, list[tuple[SortKeys, CellResult]]]:
        """Group the cells into series, oldest first. A series differs only in the discovered values on `axes`."""
        all_series = defaultdict(list)
        for cell in self._measured_cells.values():
            if all((axis, cell.values.get(axis)) in self._discovered for axis in axes):
                series_id, keys = self._locate(cell, axes)
                all_series[series_id].append((keys, cell))
        for series in all_series.values():
            series.sort(key=itemgetter(0))
        return all_series

    def _locate(self, cell: CellResult, axes: Sequence[str]) -> tuple[object, SortKeys]:
        """Return the id of the cell's series, and the cell's sort keys in it."""
        discovered = [self._discovered[axis, cell.values[axis]] for axis in axes]
        groups, keys = zip(*discovered, strict=True)
        other_values = frozenset((axis, value) for axis, value in cell.values.items() if axis not in axes)
        return (groups, other_values), keys
