"""The cells that are evidence, with sets of them held as the bits of an integer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import or_

from envdoctor.results.model import AxisInfo, CellResult, Results
from envdoctor.util.versions import Order, sort_key, sort_values

# A cell that `include` made may lack an axis, which is None here.
Value = str | None


class GridAxis:
    def __init__(self, name: str, listed: Sequence[str], info: AxisInfo, cells: Sequence[CellResult]) -> None:
        self.name = name
        self.info = info
        holders: dict[Value, list[int]] = {value: [] for value in listed}
        for index, cell in enumerate(cells):
            holders.setdefault(cell.values.get(name), []).append(index)
        self.cells_with = {value: cell_set(indexes) for value, indexes in holders.items()}
        self.listing = {value: index for index, value in enumerate(holders)}
        self.size = len(holders) - (None in holders)
        self.ordered = _strictly_ordered([value for value in holders if value is not None], info.order)
        self.position: dict[Value, int] = {value: index for index, value in enumerate(self.ordered)}

    def cells_among(self, values: Iterable[Value]) -> int:
        return reduce(or_, map(self.cells_with.__getitem__, values), 0)

    @cached_property
    def cells_before(self) -> list[int]:
        """For each position, and for one past the last, the cells with an earlier value."""
        return list(accumulate(map(self.cells_with.__getitem__, self.ordered), or_, initial=0))


class Grid:
    """Holes are left out, so no set of cells can lean on one."""

    def __init__(self, results: Results) -> None:
        self.cells = [cell for cell in results.cells if cell.evidence]
        self.everything = (1 << len(self.cells)) - 1
        self.axes = [
            GridAxis(name, results.axes.get(name, []), results.axis_info.get(name, AxisInfo()), self.cells)
            for name in _axis_names(results, self.cells)
        ]
        names = [axis.name for axis in self.axes]
        self.points = [tuple(map(cell.values.get, names)) for cell in self.cells]


def cell_set(indexes: Sequence[int]) -> int:
    if len(indexes) < 16:
        return sum(1 << index for index in indexes)
    packed = bytearray(max(indexes) // 8 + 1)
    for index in indexes:
        packed[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(packed, "little")


def members(cells: int) -> Iterator[int]:
    """Last first."""
    while cells:
        index = cells.bit_length() - 1
        yield index
        cells ^= 1 << index


def _strictly_ordered(values: Sequence[str], order: Order) -> list[str]:
    """No range can part `1.0` from `1.0.0`, so an axis with both has no order."""
    ordered = sort_values(values, order)
    return [] if any(sort_key(low, order) == sort_key(high, order) for low, high in pairwise(ordered)) else ordered


def _axis_names(results: Results, cells: Sequence[CellResult]) -> list[str]:
    """The keys that `include` adds count as axes only where nothing else tells two cells apart."""
    names = list(results.axes)
    twins = defaultdict(list)
    for cell in cells:
        twins[tuple(map(cell.values.get, names))].append(cell)
    extras = [key for group in twins.values() if len(group) > 1 for cell in group for key in cell.values]
    return list(dict.fromkeys([*names, *extras]))
