"""Expand a matrix into its cells, by the rules of a GitHub Actions matrix."""

import itertools
import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.expand.product import Product, TooComplexError, count_minimum_rows, sample_rows
from envdoctor.matrix.model import Axis, Cell, Matrix, Values, cell_id
from envdoctor.matrix.render.cell_builder import CellBuilder
from envdoctor.matrix.selectors import KnownValues, Selector, matches, resolve_selectors

MAX_CELLS = 100_000


def expand(matrix: Matrix, *, only: Selector | None = None, pairwise: bool = False) -> list[Cell]:
    """Return the matrix's cells in order. Values under `discover` must have been replaced by their versions."""
    errors = matrix.new_error_collector()
    try:
        selected = _select_cells(matrix, only or {}, pairwise, errors)
    except TooComplexError:
        message = "these entries are too complex to work out which cells are left. List the wanted cells under include."
        errors.fail(errors.positions.find(("exclude",), key=True), message)
    builder = CellBuilder(matrix, errors)
    cells = [builder.build(identifier, values) for identifier, values in selected.items()]
    errors.raise_if_any()
    return cells


def with_axis(matrix: Matrix, axis: Axis) -> Matrix:
    """Return a copy of the matrix in which `axis` replaces the axis of the same name."""
    return replace(matrix, axes={**matrix.axes, axis.name: axis})


def _select_cells(matrix: Matrix, only: Selector, pairwise: bool, errors: ErrorCollector) -> dict[str, Values]:
    """Return the values of each cell by its id, after `exclude`, `include`, --only and --pairwise."""
    includes = Includes(matrix)
    domains = dict(includes.product.domains)
    for name in only.keys() & domains.keys():
        domains[name] = [value for value in domains[name] if value in only[name]]
    product = Product(domains, includes.product.excluded)
    rows: Iterable[Values]
    if pairwise:
        _check_size(count_minimum_rows(product, MAX_CELLS), False, errors, "--only or exclude")
        rows = sample_rows(product, includes.selections(), MAX_CELLS)
    else:
        _check_size(*product.count(MAX_CELLS), errors, "--pairwise, --only or exclude")
        rows = product.rows()
    selected = {identifier: values for identifier, values in includes.apply(rows) if not only or matches(only, values)}
    _check_size(len(selected), not pairwise, errors, "--only or exclude")
    return selected


def _check_size(cells: int, exact: bool, errors: ErrorCollector, advice: str) -> None:
    """Raise an error if there are too many cells."""
    if cells <= MAX_CELLS:
        return
    if cells >= 10**30:
        amount = f"over 10^{int(math.log10(cells))}"
    elif exact:
        amount = f"{cells:,}"
    else:
        amount = f"at least {cells:,}"
    message = f"this makes {amount} cells, and the limit is {MAX_CELLS:,}. Use {advice}."
    errors.fail(errors.positions.find(("axes",), key=True), message)


class Includes:
    """The `include` entries of a matrix, each of which adds keys to the cells it selects, or else is a new cell.

    `product` is the one before --only and --pairwise, so that these options never turn an entry into a new cell.
    """

    def __init__(self, matrix: Matrix) -> None:
        axis_values = {name: list(axis.values) for name, axis in matrix.axes.items()}
        self.product = Product(axis_values, resolve_selectors(matrix, matrix.exclude))
        self._has_axes = bool(matrix.axes)
        self._new_cells: list[Values] = []
        # By the axes that select, then by their values: each entry's number and the keys that it adds.
        self._additions: dict[tuple[str, ...], dict[tuple[str, ...], list[tuple[int, Values]]]] = {}
        groups = KnownValues(matrix).groups
        for number, entry in enumerate(matrix.include):
            axes = tuple(name for name in matrix.axes if name in entry)
            extras = {name: value for name, value in entry.items() if name not in matrix.axes}
            # The name of a group stands for all its discovered versions.
            domains = [groups.get((name, entry[name]), [entry[name]]) for name in axes]
            combinations = list(itertools.product(*domains))
            selections = [dict(zip(axes, combination, strict=True)) for combination in combinations]
            if matrix.axes and any(self.product.find_row(selection) for selection in selections):
                for combination in combinations:
                    self._additions.setdefault(axes, {}).setdefault(combination, []).append((number, extras))
            else:
                self._new_cells += [selection | extras for selection in selections]

    def selections(self) -> Iterator[Values]:
        """Yield the values by which entries select cells. A pairwise sample must have a cell for each."""
        for axes, by_values in self._additions.items():
            for combination in by_values:
                yield dict(zip(axes, combination, strict=True))

    def apply(self, rows: Iterable[Values]) -> Iterator[tuple[str, Values]]:
        """Yield the id and values of each cell: the rows with their added keys, then the new cells."""
        if self._has_axes or not self._new_cells:
            for row in rows:
                yield cell_id(row), self._add_keys(row)
        for values in self._new_cells:
            yield cell_id(values), values

    def _add_keys(self, row: Values) -> Values:
        """Return the row with the keys of all entries that select it. A later entry replaces an earlier one's."""
        additions: list[tuple[int, Values]] = []
        for axes, by_values in self._additions.items():
            additions += by_values.get(tuple(row[name] for name in axes), ())
        for _, extras in sorted(additions):
            row = row | extras
        return row
