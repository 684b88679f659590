"""Where each cell goes: panels of rows and columns, or a list where a grid would be mostly holes."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from envdoctor.matrix.model import Values, cell_id
from envdoctor.report.views.marks import EXCLUDED, NOT_MEASURED, PENDING, Mark, mark_of
from envdoctor.results.model import CellResult, Results

_MAX_SLOTS_PER_CELL = 4
_SPARE_SLOTS = 60


class Slot(NamedTuple):
    mark: Mark
    cell: CellResult | None = None


class Panel(Struct, frozen=True):
    """One table. `values` holds the axes that are neither its rows nor its columns."""

    values: Values
    rows: list[tuple[str, list[Slot]]]


class Layout(Struct, frozen=True):
    """`listed` holds what `panels` do not: cells that `include` made, or everything when there is no grid."""

    fixed: Values
    varying: dict[str, list[str]]
    row_axis: str | None
    column_axis: str | None
    panels: list[Panel]
    listed: list[tuple[Values, Slot]]

    @property
    def listed_axes(self) -> list[str]:
        return list(dict.fromkeys(axis for values, _ in self.listed for axis in values))

    def slots(self) -> Iterator[Slot]:
        for panel in self.panels:
            for _, row in panel.rows:
                yield from row
        yield from (slot for _, slot in self.listed)


class _Board:
    """Finds what stands at a combination of the axes."""

    def __init__(self, results: Results) -> None:
        self.axes = results.axes
        self.pending = set(results.pending)
        self.excluded = [{axis: set(values) for axis, values in entry.items()} for entry in results.excluded]
        self.placed: dict[tuple[str, ...], CellResult] = {}
        self.strays: list[CellResult] = []
        known = {axis: set(values) for axis, values in results.axes.items()}
        for cell in results.cells:
            # A cell that `include` made has its extra keys in its id.
            fits = cell.id.count("=") == len(known) and all(cell.values.get(axis) in known[axis] for axis in known)
            if not fits or self.placed.setdefault(self._key(cell.values), cell) is not cell:
                self.strays.append(cell)

    def _key(self, values: Values) -> tuple[str, ...]:
        return tuple([values[axis] for axis in self.axes])

    def slot(self, values: Values) -> Slot:
        if cell := self.placed.get(self._key(values)):
            return Slot(mark_of(cell), cell)
        if self.pending and cell_id({axis: values[axis] for axis in self.axes}) in self.pending:
            return Slot(PENDING)
        if any(all(values.get(axis) in chosen for axis, chosen in entry.items()) for entry in self.excluded):
            return Slot(EXCLUDED)
        return Slot(NOT_MEASURED)


def build_layout(results: Results) -> Layout:
    board = _Board(results)
    varying = {axis: values for axis, values in results.axes.items() if len(values) > 1}
    fixed = {axis: values[0] for axis, values in results.axes.items() if len(values) == 1}
    if len(varying) == 1 and all(results.axes.values()):
        ((axis, values),) = varying.items()
        listed = [({axis: value}, board.slot({**fixed, axis: value})) for value in values]
    else:
        listed = [({axis: cell.values[axis] for axis in varying}, _slot(cell)) for cell in board.placed.values()]
    strays = [(cell.values, _slot(cell)) for cell in board.strays]
    if len(varying) >= 2 and board.placed:
        row_axis, column_axis = _rows_and_columns(results, varying)
        others = [axis for axis in varying if axis not in (row_axis, column_axis)]
        occupied = {tuple(cell.values[axis] for axis in others) for cell in board.placed.values()}
        slots = len(occupied) * len(varying[row_axis]) * len(varying[column_axis])
        if slots <= _MAX_SLOTS_PER_CELL * len(board.placed) + _SPARE_SLOTS * (len(others) < 2):
            panels = [
                _panel(board, fixed, dict(zip(others, key, strict=True)), row_axis, column_axis)
                for key in _in_axis_order(occupied, [varying[axis] for axis in others])
            ]
            return Layout(fixed, varying, row_axis, column_axis, panels, strays)
    return Layout(fixed, varying, None, None, [], listed + strays)


def _slot(cell: CellResult) -> Slot:
    return Slot(mark_of(cell), cell)


def _rows_and_columns(results: Results, varying: dict[str, list[str]]) -> tuple[str, str]:
    """The two axes that explain most failures, so that a pattern shows within one table."""
    weight = dict.fromkeys(varying, 0)
    for finding in results.findings:
        for axis in finding.when.keys() & weight.keys():
            weight[axis] += finding.cells
    chosen = sorted(varying, key=lambda axis: (-weight[axis], -len(varying[axis])))[:2]
    first, second = (axis for axis in varying if axis in chosen)
    # Pages and terminals scroll down more readily than across.
    return (second, first) if len(varying[second]) > max(6, len(varying[first])) else (first, second)


def _in_axis_order(occupied: set[tuple[str, ...]], domains: list[list[str]]) -> list[tuple[str, ...]]:
    positions = [{value: position for position, value in enumerate(values)} for values in domains]
    return sorted(occupied, key=lambda key: [position[value] for position, value in zip(positions, key, strict=True)])


def _panel(board: _Board, fixed: Values, values: Values, row_axis: str, column_axis: str) -> Panel:
    shared = fixed | values
    rows = [
        (row, [board.slot({**shared, row_axis: row, column_axis: column}) for column in board.axes[column_axis]])
        for row in board.axes[row_axis]
    ]
    return Panel(values, rows)
