"""Arrange the cells in tables (panels), or in a list if the tables would be mostly empty."""

from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import NamedTuple

from msgspec import Struct

from envdoctor.analysis.grid import find_grid_axes, split_cells
from envdoctor.matrix.model import Values, cell_id
from envdoctor.matrix.selectors import matches
from envdoctor.report.views.measurements import CellFacts
from envdoctor.report.views.wording import (
    EXCLUDED,
    NOT_MEASURED,
    PENDING,
    Mark,
    cell_mark,
    describe_configuration,
    is_failing,
)
from envdoctor.results.model import CellResult, Results
from envdoctor.util.text import shorten_commits

_MAX_SLOTS_PER_CELL = 4
_EXTRA_SLOTS = 60
# A sample of many axes puts about one cell in each table, which shows no pattern.
_MIN_SAMPLED_CELLS_PER_PANEL = 2


class Slot(NamedTuple):
    """One position in a table or list. `cell` is None if it has no result."""

    mark: Mark
    cell: CellResult | None = None
    facts: Sequence[str] = ()


class Panel(Struct, frozen=True):
    """One table. `values` holds the axes that are neither its rows nor its columns."""

    values: Values
    rows: list[tuple[str, list[Slot]]]

    @property
    def slots(self) -> list[Slot]:
        """Return the slots of all rows."""
        return [slot for _, row in self.rows for slot in row]


class TextTable(NamedTuple):
    """A panel or the list, for the terminal and Markdown. A panel has `axes`: those of its rows and its columns."""

    caption: str
    axes: tuple[str, str] | None
    head: list[str]
    rows: list[list[str | Slot]]


class Layout(Struct, frozen=True):
    """The arranged cells. `listed` holds the cells that `include` added, or all cells if there are no panels."""

    fixed: Values
    varying: dict[str, list[str]]
    row_axis: str | None
    column_axis: str | None
    panels: list[Panel]
    listed: list[tuple[Values, Slot]]
    # By axis and value: the text for a commit, in place of its id.
    labels: dict[tuple[str | None, str], str]

    def label(self, axis: str | None, value: str) -> str:
        """Return the heading for a value."""
        return self.labels.get((axis, value), value)

    @property
    def listed_axes(self) -> list[str]:
        """Return the axes that appear in the list."""
        return list(dict.fromkeys(axis for values, _ in self.listed for axis in values))

    @property
    def slots(self) -> list[Slot]:
        """Return every slot of the panels and of the list."""
        return [slot for panel in self.panels for slot in panel.slots] + [slot for _, slot in self.listed]

    def list_tables(self) -> Iterator[TextTable]:
        """Yield each panel, and then the list."""
        for panel in self.panels:
            row_axis, column_axis = self.row_axis or "", self.column_axis or ""
            yield TextTable(
                describe_configuration(panel.values) if panel.values else "",
                (row_axis, column_axis),
                [self.label(column_axis, value) for value in self.varying[column_axis]],
                [[self.label(row_axis, value), *slots] for value, slots in panel.rows],
            )
        if self.listed:
            axes = self.listed_axes
            rows: list[list[str | Slot]] = []
            for values, slot in self.listed:
                rows.append([*(self.label(axis, values.get(axis, "")) for axis in axes), slot])
            yield TextTable("", None, axes, rows)


class _CellLookup:
    """Finds the cell for a combination of axis values."""

    def __init__(self, results: Results) -> None:
        self.axes = find_grid_axes(results)
        self._pending = set(results.pending)
        self._excluded = [{axis: set(values) for axis, values in entry.items()} for entry in results.excluded]
        self._facts = CellFacts(results)
        inside, self.outside_grid = split_cells(results)
        self.placed = {self._key(cell.values): cell for cell in inside}

    def _key(self, values: Values) -> tuple[str, ...]:
        return tuple([values[axis] for axis in self.axes])

    def cell_slot(self, cell: CellResult) -> Slot:
        """Return the slot that shows a cell."""
        return Slot(cell_mark(cell), cell, self._facts.describe(cell))

    def slot(self, values: Values) -> Slot:
        """Return the slot for a combination: its cell, or the reason that it has none."""
        if cell := self.placed.get(self._key(values)):
            return self.cell_slot(cell)
        if self._pending and cell_id({axis: values[axis] for axis in self.axes}) in self._pending:
            return Slot(PENDING)
        return Slot(EXCLUDED if any(matches(entry, values) for entry in self._excluded) else NOT_MEASURED)


def build_layout(results: Results) -> Layout:
    """Arrange the cells in panels if at least two axes vary and the panels are full enough, or else in a list."""
    lookup = _CellLookup(results)
    varying = {axis: values for axis, values in lookup.axes.items() if len(values) > 1}
    fixed = {axis: values[0] for axis, values in lookup.axes.items() if len(values) == 1}
    outside_grid = [(cell.values, lookup.cell_slot(cell)) for cell in lookup.outside_grid]
    if len(varying) >= 2 and lookup.placed:
        row_axis, column_axis = _choose_rows_and_columns(results, varying)
        others = [axis for axis in varying if axis not in (row_axis, column_axis)]
        panel_values = _list_panel_values(lookup, others)
        max_slots = _MAX_SLOTS_PER_CELL * len(lookup.placed)
        if len(others) < 2:
            max_slots += _EXTRA_SLOTS
        is_scattered = results.sampled and len(lookup.placed) < _MIN_SAMPLED_CELLS_PER_PANEL * len(panel_values)
        if not is_scattered and len(panel_values) * len(varying[row_axis]) * len(varying[column_axis]) <= max_slots:
            panels = [_build_panel(lookup, fixed, values, row_axis, column_axis) for values in panel_values]
            return Layout(fixed, varying, row_axis, column_axis, panels, outside_grid, _label_commits(results))

    if len(varying) == 1 and all(lookup.axes.values()):
        # With one axis, values without a result are listed too.
        [axis] = varying
        listed = [({axis: value}, lookup.slot({**fixed, axis: value})) for value in varying[axis]]
    else:
        cells = sorted(lookup.placed.values(), key=lambda cell: not is_failing(cell))
        listed = [({axis: cell.values[axis] for axis in varying}, lookup.cell_slot(cell)) for cell in cells]
    return Layout(fixed, varying, None, None, [], listed + outside_grid, _label_commits(results))


def _label_commits(results: Results) -> dict[tuple[str | None, str], str]:
    labels: dict[tuple[str | None, str], str] = {}
    for axis, info in results.axis_info.items():
        if info.order == "history":
            for commit, value in info.values.items():
                labels[axis, commit] = shorten(f"{shorten_commits(commit)} {value.title or ''}", 60, placeholder="…")
    return labels


def _choose_rows_and_columns(results: Results, varying: dict[str, list[str]]) -> tuple[str, str]:
    """Return the two axes that explain the most failures, so that the pattern is visible in one table."""
    weight = dict.fromkeys(varying, 0)
    for finding in results.findings:
        for axis in finding.when.keys() & weight.keys():
            weight[axis] += finding.cells
    chosen = sorted(varying, key=lambda axis: (-weight[axis], -len(varying[axis])))[:2]
    first, second = (axis for axis in varying if axis in chosen)
    # Pages and terminals are easier to scroll down than sideways.
    return (second, first) if len(varying[second]) > max(6, len(varying[first])) else (first, second)


def _list_panel_values(lookup: _CellLookup, axes: list[str]) -> list[Values]:
    """Return each combination of values on `axes` that has a cell, in the order of the matrix."""
    positions = {axis: {value: position for position, value in enumerate(lookup.axes[axis])} for axis in axes}
    orders = {tuple(positions[axis][cell.values[axis]] for axis in axes): cell for cell in lookup.placed.values()}
    return [{axis: orders[order].values[axis] for axis in axes} for order in sorted(orders)]


def _build_panel(lookup: _CellLookup, fixed: Values, values: Values, row_axis: str, column_axis: str) -> Panel:
    shared = fixed | values
    rows = []
    for row in lookup.axes[row_axis]:
        slots = [lookup.slot({**shared, row_axis: row, column_axis: column}) for column in lookup.axes[column_axis]]
        rows.append((row, slots))
    return Panel(values, rows)
