"""Find conditions, such as "a is 1 or 2 and b is 3", that match cells of one failure and no other cell.

A search starts from the values of one failing cell (the seed), or of all of them. It drops the axes that are not
needed to exclude the other cells, and then adds values to the axes that remain. Sets of cells are integers: see `grid`.

A cover is a few simple conditions that together match all cells of the failure. Finding the smallest is NP-hard, so
the candidates come from a sample of cells, and the work is limited.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, pairwise

from msgspec import Struct

from envdoctor.analysis.grid import Grid, GridAxis, Value, cell_indexes, cell_set, unite

# The number of subsets doubles with each axis. This is enough for all subsets of 8 axes.
_MAX_AXIS_SUBSETS = 400
_SAMPLE_SIZE = 24
_MAX_COMBINATIONS = 20_000
# The limit for one grid. After it, the first condition found is used: still true, but perhaps not the simplest.
_MAX_THOROUGH_SEARCHES = 500


class Condition(Struct, frozen=True):
    """The allowed `values` of each axis that matters, by axis index, and the set of `cells` that match."""

    values: dict[int, list[Value]]
    cells: int

    def list_clauses(self, grid: Grid) -> list[tuple[GridAxis, list[Value]]]:
        """Return each axis with its allowed values, in the order of the matrix."""
        clauses = []
        for index, values in sorted(self.values.items()):
            axis = grid.axes[index]
            clauses.append((axis, sorted(values, key=axis.listed_position.__getitem__)))
        return clauses

    def name_values(self, grid: Grid) -> dict[str, list[str]]:
        """Return the allowed values by the name of their axis, as results store them."""
        return {axis.name: [value for value in values if value is not None] for axis, values in self.list_clauses(grid)}

    def match_without(self, grid: Grid, dropped: int) -> int:
        """Return the set of cells that would match if one axis did not matter."""
        rest = (grid.axes[axis].cells_with_any(values) for axis, values in self.values.items() if axis != dropped)
        return grid.intersect(rest)

    def find_untested_axes(self, grid: Grid, failing: int) -> list[int]:
        """Return the axes that were never seen to end the failure on their own. `failing` has the failure's cells.

        In a --pairwise sample, other conditions may fit just as well as one that has such an axis.
        """
        outside = grid.all_cells & ~failing
        untested = list(self.values)
        for index in cell_indexes(self.cells):
            same = grid.match_values(index)
            untested = [axis for axis in untested if not grid.intersect([outside, *same[:axis], *same[axis + 1 :]])]
        return untested

    def complexity(self) -> tuple[int, int, list[int]]:
        """Return a sort key: fewer axes first, then fewer values, then earlier axes."""
        return len(self.values), sum(map(len, self.values.values())), sorted(self.values)


class _Failure:
    """The cells that fail in one way, and the searches for conditions that describe them."""

    def __init__(self, grid: Grid, indexes: Sequence[int]) -> None:
        self.grid = grid
        self.cells = cell_set(indexes)
        self.other_cells = grid.all_cells ^ self.cells
        # For each axis, the values that the failing cells have.
        points = [grid.points[index] for index in indexes]
        self.values = [list(dict.fromkeys(column)) for column in zip(*points, strict=True)]

    def find_complete_conditions(self) -> Iterator[Condition]:
        """Yield the conditions that match every cell of the failure. There may be none."""
        matches = [axis.cells_with_any(values) for axis, values in zip(self.grid.axes, self.values, strict=True)]
        if self._excludes_other_cells(matches, range(len(matches))):
            for axes in self._find_minimal_axis_sets(matches):
                yield Condition({index: self.values[index] for index in axes}, self.cells)

    def find_conditions(self, seed: int) -> Iterator[Condition]:
        """Yield several conditions that match the cell with index `seed`."""
        for axes in self._find_minimal_axis_sets(self.grid.match_values(seed)):
            # Widening one axis can prevent widening another, so each axis is tried first once.
            for first in range(max(len(axes), 1)):
                yield self._widen(seed, axes[first:] + axes[:first])

    def find_any_condition(self, seed: int) -> Condition:
        """Return one condition that matches the cell with index `seed`. This is fast, but it may not be simplest."""
        return self._widen(seed, self._drop_unneeded_axes(self.grid.match_values(seed)))

    def fill_gaps(self, condition: Condition) -> Condition:
        """Add the unmeasured versions between two matched ones, so that they read as one range."""
        values = dict(condition.values)
        for index in values:
            axis = self.grid.axes[index]
            positions = sorted(axis.position[value] for value in values[index] if value in axis.position)
            for low, high in pairwise(positions):
                if high == low + 1:
                    continue
                cells_in_gap = axis.cells_before[high] ^ axis.cells_before[low + 1]
                if not cells_in_gap & Condition(values, 0).match_without(self.grid, index):
                    values[index] = [*values[index], *axis.ordered[low + 1 : high]]
        return Condition(values, condition.cells)

    def _intersect(self, matches: Sequence[int], axes: Iterable[int]) -> int:
        """Return the cells that match on all of `axes`. `matches[i]` is the set of cells that match on axis i."""
        return self.grid.intersect(map(matches.__getitem__, axes))

    def _excludes_other_cells(self, matches: Sequence[int], axes: Iterable[int]) -> bool:
        return not self._intersect(matches, axes) & self.other_cells

    def _find_minimal_axis_sets(self, matches: Sequence[int]) -> list[list[int]]:
        """Return sets of axes that exclude all other cells and have no unneeded axis, smallest first."""
        all_axes = range(len(matches))
        subsets = chain.from_iterable(combinations(all_axes, size) for size in range(len(matches) + 1))
        found: list[set[int]] = []
        for axes in islice(subsets, _MAX_AXIS_SUBSETS):
            if self._excludes_other_cells(matches, axes) and not any(smaller.issubset(axes) for smaller in found):
                found.append(set(axes))
        return [sorted(axes) for axes in found] or [self._drop_unneeded_axes(matches)]

    def _drop_unneeded_axes(self, matches: Sequence[int]) -> list[int]:
        """Start with all axes, and drop each one that is not needed to exclude the other cells."""
        axes = list(range(len(matches)))
        for index in reversed(range(len(matches))):
            fewer = [axis for axis in axes if axis != index]
            if self._excludes_other_cells(matches, fewer):
                axes = fewer
        return axes

    def _widen(self, seed: int, axes: Sequence[int]) -> Condition:
        """Start with the seed's values on `axes`, and add each value that matches more of this failure only."""
        matches = self.grid.match_values(seed)
        values = {index: [self.grid.points[seed][index]] for index in axes}
        # Two passes: if cells are missing, a value may match a failing cell only after another axis is widened.
        for index in [*axes, *axes[:-1]]:
            reachable = self._intersect(matches, [other for other in axes if other != index])
            wanted = reachable & self.cells & ~matches[index]
            if not wanted:
                continue
            forbidden = reachable & self.other_cells
            for value in self.values[index]:
                cells = self.grid.axes[index].cells_with[value]
                if not cells & forbidden and cells & wanted:
                    values[index].append(value)
                    matches[index] |= cells
        return Condition(values, self._intersect(matches, axes))


class ConditionFinder:
    """Finds covers for the failures of one grid, which share one limit on work."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._searches_left = _MAX_THOROUGH_SEARCHES
        # Many failed tests have the same cells.
        self._known: dict[tuple[int, ...], list[Condition]] = {}

    def find_cover(self, indexes: Sequence[int]) -> list[Condition]:
        """Return conditions that together match exactly the cells with these indexes."""
        if tuple(indexes) not in self._known:
            self._known[tuple(indexes)] = self._search(indexes)
        return self._known[tuple(indexes)]

    def _search(self, indexes: Sequence[int]) -> list[Condition]:
        failure = _Failure(self._grid, indexes)
        cover = []
        if self._searches_left > 0:
            self._searches_left -= 1
            cover = sorted(failure.find_complete_conditions(), key=Condition.complexity)[:1]
        return [failure.fill_gaps(condition) for condition in cover or self._find_greedy_cover(failure, indexes)]

    def _find_greedy_cover(self, failure: _Failure, indexes: Sequence[int]) -> list[Condition]:
        """Keep taking the condition that matches most uncovered cells, and then improve that cover."""
        # For each set of cells, the simplest condition that matches it.
        candidates: dict[int, Condition] = {}
        cover = []
        uncovered = failure.cells
        while uncovered:
            if self._searches_left > 0:
                seeds = [index for index in indexes if (uncovered >> index) & 1]
                self._add_candidates(failure, seeds, candidates)
                best = min(candidates.values(), key=lambda c: (-(c.cells & uncovered).bit_count(), c.complexity()))
            else:
                best = failure.find_any_condition(seed=uncovered.bit_length() - 1)
            cover.append(best)
            uncovered &= ~best.cells
        return _improve_cover(_drop_redundant(cover), list(candidates.values()), failure.cells)

    def _add_candidates(self, failure: _Failure, seeds: Sequence[int], candidates: dict[int, Condition]) -> None:
        """Search from an evenly spaced sample of the seeds, and add what is found to `candidates`."""
        step = len(seeds) // _SAMPLE_SIZE + 1
        for seed in seeds[::step]:
            self._searches_left -= 1
            for condition in failure.find_conditions(seed):
                known = candidates.get(condition.cells)
                if known is None or condition.complexity() < known.complexity():
                    candidates[condition.cells] = condition


def _drop_redundant(cover: Sequence[Condition]) -> list[Condition]:
    """Drop each condition whose cells are all matched by the others."""
    # A stack. Its top holds the cells of all conditions after the one being checked.
    matched_later = [0]
    for condition in reversed(cover[1:]):
        matched_later.append(matched_later[-1] | condition.cells)
    kept = []
    matched_earlier = 0
    for condition in cover:
        if condition.cells & ~(matched_earlier | matched_later.pop()):
            kept.append(condition)
            matched_earlier |= condition.cells
    return kept


def _improve_cover(greedy: list[Condition], candidates: Sequence[Condition], cells: int) -> list[Condition]:
    """Try combinations of the largest candidates, since a greedy cover can have an extra condition or axis."""
    largest = sorted(candidates, key=lambda condition: -condition.cells.bit_count())[:_SAMPLE_SIZE]
    sizes = range(2, min(len(greedy), len(largest)) + 1)
    covers = chain.from_iterable(combinations(largest, size) for size in sizes)
    best = greedy
    for cover in islice(covers, _MAX_COMBINATIONS):
        if unite(condition.cells for condition in cover) == cells and _cover_size(cover) < _cover_size(best):
            best = list(cover)
    return best


def _cover_size(cover: Sequence[Condition]) -> tuple[int, int]:
    """Return the number of conditions, and the total number of axes that they name."""
    return len(cover), sum(len(condition.values) for condition in cover)
