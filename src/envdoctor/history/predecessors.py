"""Match a newly discovered value, such as a nightly build, with the value that it replaces."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from envdoctor.matrix.model import Values, split_cell_id
from envdoctor.results.model import CellResult, Change, PackageChanges, Results
from envdoctor.util.versions import extends_version, sort_key

# For each axis, the group of each discovered value.
Groups = dict[str, dict[str, str]]
_SortKeys = tuple[Any, ...]
# Cells that differ only in their discovered values on some axes, oldest first.
_Series = list[tuple[_SortKeys, CellResult]]


def add_groups(groups: Groups, results: Results) -> Groups:
    """Return `groups` with the discovered values of a run added."""
    return {axis: groups.get(axis, {}) | info.groups for axis, info in results.axis_info.items()}


class Builds:
    """The order of the discovered values in `groups`. `results` says which of them are still in the matrix."""

    def __init__(self, groups: Groups, results: Results) -> None:
        # The group and the sort key of each discovered (axis, value).
        self.discovered: dict[tuple[str, str], tuple[str, Any]] = {}
        for axis, info in results.axis_info.items():
            for value, group in groups.get(axis, {}).items():
                key = sort_key(value, info.order)
                if key is not None:
                    self.discovered[axis, value] = (group, key)
        self._current = {(axis, value) for axis, values in results.axes.items() for value in values}
        # The highest sort key in each (axis, group) of the current matrix.
        self._newest: dict[tuple[str, str], Any] = {}
        for axis, value in self._current & self.discovered.keys():
            group, key = self.discovered[axis, value]
            self._newest[axis, group] = max(key, self._newest.get((axis, group), key))

    def list_axes(self, values: Values) -> tuple[str, ...]:
        """Return the axes on which a cell has a discovered value, sorted by name."""
        return tuple(sorted(axis for axis, value in values.items() if (axis, value) in self.discovered))

    def rank(self, cell: CellResult) -> list[tuple[str, Any]]:
        """Return a sort key that puts a cell after its predecessors."""
        return [(axis, self.discovered[axis, cell.values[axis]][1]) for axis in self.list_axes(cell.values)]

    def locate(self, cell: CellResult, axes: Sequence[str]) -> tuple[object, _SortKeys]:
        """Return the id of the series in which only `axes` vary, and the cell's sort keys in it."""
        discovered = [self.discovered[axis, cell.values[axis]] for axis in axes]
        groups, keys = zip(*discovered, strict=True)
        other_values = frozenset((axis, value) for axis, value in cell.values.items() if axis not in axes)
        return (groups, other_values), keys

    def is_superseded(self, cell: CellResult) -> bool:
        """Return whether the cell left the matrix only because a newer value was discovered."""
        for axis, value in cell.values.items():
            if (axis, value) in self.discovered and (axis, value) not in self._current:
                group, key = self.discovered[axis, value]
                if self._newest.get((axis, group), key) > key:
                    return True
        return False

    def list_between(self, older: Values, newer: Values) -> list[str]:
        """Return the known builds between two cells of a series, as text such as "lib 2.0.dev2"."""
        between = []
        for axis in self.list_axes(older):
            group, low = self.discovered[axis, older[axis]]
            _, high = self.discovered.get((axis, newer.get(axis, "")), (group, low))
            for (other_axis, value), (other_group, key) in self.discovered.items():
                if (other_axis, other_group) == (axis, group) and low < key < high:
                    between.append(f"{axis} {value}")
        return between

    def select_newest(self, cells: Iterable[CellResult]) -> list[CellResult]:
        """Return the cells with a discovered value for which no other cell is newer on every axis."""
        newest: dict[object, _Series] = defaultdict(list)
        for cell in sorted(cells, key=self.rank, reverse=True):
            if axes := self.list_axes(cell.values):
                series_id, keys = self.locate(cell, axes)
                if not any(_is_no_newer(keys, other_keys) for other_keys, _ in newest[series_id]):
                    newest[series_id].append((keys, cell))
        return [cell for series in newest.values() for _, cell in series]

    def select_groups(self, cells: Iterable[CellResult]) -> Groups:
        """Return the groups without the values that are older than those of all these cells."""
        oldest: dict[tuple[str, str], Any] = {}
        for cell in cells:
            for axis, value in cell.values.items() & self.discovered.keys():
                group, key = self.discovered[axis, value]
                oldest[axis, group] = min(key, oldest.get((axis, group), key))
        groups: Groups = {}
        for (axis, value), (group, key) in self.discovered.items():
            if key >= oldest.get((axis, group), key):
                groups.setdefault(axis, {})[value] = group
        return groups


class Predecessors:
    """Finds the measured cell to compare a new cell with. `cells` were measured by earlier runs."""

    def __init__(self, builds: Builds, cells: Iterable[CellResult]) -> None:
        self._builds = builds
        self._cells = list(cells)
        self._measured_before = {pair for cell in self._cells for pair in cell.values.items()}
        self._series: dict[tuple[str, ...], dict[object, _Series]] = {}

    def add(self, cell: CellResult) -> None:
        """Add a cell that was just measured for the first time."""
        self._cells.append(cell)
        for axes in self._series:
            self._insert(cell, axes)

    def find(self, cell: CellResult) -> CellResult | None:
        """Return the newest measured cell that differs only in having older discovered values."""
        discovered = self._builds.list_axes(cell.values)
        if not discovered:
            return None
        new = tuple(axis for axis in discovered if (axis, cell.values[axis]) not in self._measured_before)
        axes = new or discovered
        if axes not in self._series:
            self._series[axes] = defaultdict(list)
            for other in self._cells:
                self._insert(other, axes)
        series_id, keys = self._builds.locate(cell, axes)
        series = self._series[axes][series_id]
        for index in reversed(range(bisect_left(series, keys, key=itemgetter(0)))):
            other_keys, other = series[index]
            if _is_no_newer(other_keys, keys):
                return other
        return None

    def _insert(self, cell: CellResult, axes: tuple[str, ...]) -> None:
        if set(axes) <= set(self._builds.list_axes(cell.values)):
            series_id, keys = self._builds.locate(cell, axes)
            insort(self._series[axes][series_id], (keys, cell), key=itemgetter(0))


def _is_no_newer(keys: _SortKeys, other: _SortKeys) -> bool:
    return all(ours <= theirs for ours, theirs in zip(keys, other, strict=True))


def find_other_packages(change: Change) -> PackageChanges:
    """Return the packages that changed with a newly discovered build, apart from that build itself."""
    builds = find_new_builds(change).values()
    others = {}
    for name, (before, after) in change.packages.items() if builds else ():
        if not any(extends_version(before or "", old) and extends_version(after or "", new) for old, new in builds):
            others[name] = (before, after)
    return others


def find_new_builds(change: Change) -> dict[str, tuple[str, str]]:
    """Return the discovered values in which the first changed cell differs from the cell before it."""
    if not change.before_cell:
        return {}
    first = dict(split_cell_id(change.first_cell)) if change.first_cell else change.values
    return {axis: (old, first[axis]) for axis, old in split_cell_id(change.before_cell) if first.get(axis, old) != old}


def inherit_results(earlier: Results, results: Results) -> list[CellResult]:
    """Return, for each new build among the results, its predecessor's earlier result under its own id."""
    known = {frozenset(cell.values.items()) for cell in earlier.cells}
    predecessors = Predecessors(Builds(add_groups(add_groups({}, earlier), results), results), earlier.cells)
    pairs = [(cell, predecessors.find(cell)) for cell in results.cells if frozenset(cell.values.items()) not in known]
    return [replace(old, id=cell.id, values=cell.values) for cell, old in pairs if old]
