"""Index the cells that passed or failed, for fast searches, and tell the grid from the cells that `include` adds.

A set of cells is an integer: bit i is set if `Grid.cells[i]` is in the set. So `a & b` is the intersection,
`a | b` the union, and `a & ~b` the difference.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import and_, or_

from envdoctor.matrix.expand.product import Product, TooComplexError
from envdoctor.outcome import Outcome
from envdoctor.results.model import AxisInfo, CellResult, Results
from envdoctor.util.grouping import group_by
from envdoctor.util.versions import Order, sort_key, sort_values

# A cell that `include` made may lack an axis, which is None here.
Value = str | None
Axes = dict[str, list[str]]


class GridAxis:
    """One axis, with the set of cells that has each value.

    `ordered` holds the values that can be sorted, lowest first, and `position` is a value's index in it.
    `listed_position` is a value's index in the order of the matrix file.
    """

    def __init__(self, name: str, listed: Sequence[str], info: AxisInfo, cells: Sequence[CellResult]) -> None:
        self.name = name
        self.info = info
        indexes_by_value: dict[Value, list[int]] = {value: [] for value in listed}
        for index, cell in enumerate(cells):
            indexes_by_value.setdefault(cell.values.get(name), []).append(index)
        self.cells_with = {value: cell_set(indexes) for value, indexes in indexes_by_value.items()}
        self.listed_position = {value: index for index, value in enumerate(indexes_by_value)}
        values = [value for value in indexes_by_value if value is not None]
        self.ordered = values if info.order == "history" else _sort_strictly(values, info.order)
        self.position: dict[Value, int] = {value: index for index, value in enumerate(self.ordered)}

    def cells_with_any(self, values: Iterable[Value]) -> int:
        """Return the set of cells that have one of the values."""
        return unite(self.cells_with[value] for value in values)

    @cached_property
    def cells_before(self) -> list[int]:
        """Return, for each position and for one past the last, the set of cells with a lower value."""
        return list(accumulate((self.cells_with[value] for value in self.ordered), or_, initial=0))


class Grid:
    """The cells that passed or failed; all others are ignored. `points[i]` holds cell i's value on each axis."""

    def __init__(self, results: Results) -> None:
        self.cells = [cell for cell in results.cells if cell.evidence]
        self.all_cells = (1 << len(self.cells)) - 1
        self.passing = cell_set([index for index, cell in enumerate(self.cells) if cell.outcome is Outcome.PASS])
        self.axes = [
            GridAxis(name, results.axes.get(name, []), results.axis_info.get(name, AxisInfo()), self.cells)
            for name in _axis_names(results, self.cells)
        ]
        names = [axis.name for axis in self.axes]
        self.points = [tuple(map(cell.values.get, names)) for cell in self.cells]

    def match_values(self, index: int) -> list[int]:
        """Return, for each axis, the set of cells that have this cell's value."""
        return [axis.cells_with[value] for axis, value in zip(self.axes, self.points[index], strict=True)]

    def find_nearest(self, index: int, among: int) -> int:
        """Return the set of those cells in `among` that differ from a cell on the fewest axes."""
        same_value = self.match_values(index)
        # In round n, `current[i]` is the set of cells that differ on at most n of the first i axes.
        previous = [0] * len(same_value)
        for _ in range(len(same_value) + 1):
            current = [among]
            for axis, same in enumerate(same_value):
                # A cell either has the same value on this axis, or had one difference fewer before it.
                current.append((current[axis] & same) | previous[axis])
            if current[-1]:
                return current[-1]
            previous = current
        return 0

    def intersect(self, sets: Iterable[int]) -> int:
        """Return the cells that are in all of the sets."""
        return reduce(and_, sets, self.all_cells)


def cell_set(indexes: Iterable[int]) -> int:
    """Return the set of the cells with these indexes."""
    return unite(1 << index for index in indexes)


def unite(sets: Iterable[int]) -> int:
    """Return the cells that are in any of the sets."""
    return reduce(or_, sets, 0)


def cell_indexes(cells: int) -> Iterator[int]:
    """Yield the index of each cell in a set, highest first."""
    while cells:
        index = cells.bit_length() - 1
        yield index
        cells ^= 1 << index


def _sort_strictly(values: Sequence[str], order: Order) -> list[str]:
    """Sort the values, or return [] if two compare equal: no range can separate `1.0` from `1.0.0`."""
    ordered = sort_values(values, order)
    return [] if any(sort_key(low, order) == sort_key(high, order) for low, high in pairwise(ordered)) else ordered


def _axis_names(results: Results, cells: Sequence[CellResult]) -> list[str]:
    """Return the axis names, plus the keys that `include` added to cells that are otherwise the same."""
    names = list(results.axes)
    for group in group_by(cells, lambda cell: tuple(map(cell.values.get, results.axes))).values():
        if len(group) > 1:
            names += [name for cell in group for name in cell.values]
    return list(dict.fromkeys(names))


def drop_included_values(axes: Axes, axis_info: Mapping[str, AxisInfo]) -> Axes:
    """Return the axes without the values that only `include` adds."""
    kept = {}
    for axis, values in axes.items():
        known = axis_info.get(axis, AxisInfo()).values
        kept[axis] = [value for value in values if not (value in known and known[value].included)]
    return kept


def find_grid_axes(results: Results) -> Axes:
    """Return the values that are combined with each other. A matrix that has only `include` has none."""
    if results.grid_size is not None and not results.axis_info:
        return {axis: [] for axis in results.axes}
    return drop_included_values(results.axes, results.axis_info)


def split_cells(results: Results) -> tuple[list[CellResult], list[CellResult]]:
    """Return the cells of the grid, and those that `include` added."""
    axes = {axis: set(values) for axis, values in find_grid_axes(results).items()}
    inside: list[CellResult] = []
    outside: list[CellResult] = []
    for cell in results.cells:
        # A cell that `include` made has its extra keys in its id.
        fits = cell.id.count("=") == len(axes) and all(cell.values.get(axis) in axes[axis] for axis in axes)
        (inside if fits else outside).append(cell)
    return inside, outside


def count_combinations(axes: Axes, excluded: Sequence[Axes]) -> int:
    """Return how many combinations are not excluded, or 0 if that is too hard to count."""
    entries = [entry for entry in excluded if entry and entry.keys() <= axes.keys()]
    product = Product(axes, [{axis: frozenset(values) for axis, values in entry.items()} for entry in entries])
    try:
        return product.count(math.inf)[0]
    except TooComplexError:
        return 0


def count_cells(results: Results) -> int:
    """Return the number of cells in the whole matrix, whatever --only, --pairwise or --shard selected."""
    known = len({*(cell.id for cell in results.cells), *results.pending})
    if results.grid_size is not None:
        return max(known, results.grid_size)
    # Older results do not say what `include` added. A value that only one cell has may be from there.
    uses = Counter(pair for cell in results.cells for pair in cell.values.items())
    if min((uses[axis, value] for axis, values in results.axes.items() for value in values), default=0) == 1:
        return known
    return max(known, count_combinations(find_grid_axes(results), results.excluded))
