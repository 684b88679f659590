"""Expand a matrix into its cells, by the rules of a GitHub Actions matrix."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.expand.includes import Includes
from envdoctor.matrix.expand.product import Product, TooComplexError
from envdoctor.matrix.model import Axis, Cell, Matrix, Values
from envdoctor.matrix.render.cell_builder import CellBuilder
from envdoctor.matrix.selectors import Selector, matches, resolve_selectors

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
    excluded = resolve_selectors(matrix, matrix.exclude)
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    includes = Includes(matrix, Product(domains, excluded))
    for name in only.keys() & domains.keys():
        domains[name] = [value for value in domains[name] if value in only[name]]
    product = Product(domains, excluded)
    rows: Iterable[Values]
    if pairwise:
        from envdoctor.matrix.expand.pairwise import count_minimum_rows, sample_rows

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
