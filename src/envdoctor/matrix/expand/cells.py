"""A matrix to its cells, by the rules of a GitHub Actions matrix."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from envdoctor.matrix.errors import ErrorCollector
from envdoctor.matrix.expand.includes import Includes
from envdoctor.matrix.expand.product import Product, TooComplexError
from envdoctor.matrix.model import Axis, Cell, Matrix, Values
from envdoctor.matrix.render.cell_builder import CellBuilder
from envdoctor.matrix.selectors import Selector, matches, resolve_selectors
from envdoctor.util.garbage_collector import pause_gc

MAX_CELLS = 100_000


@pause_gc()
def expand(matrix: Matrix, *, only: Selector | None = None, pairwise: bool = False) -> list[Cell]:
    """The cells in order. Values under `discover` must have been found already."""
    problems = matrix.problems()
    try:
        chosen = _chosen(matrix, only or {}, pairwise, problems)
    except TooComplexError:
        message = "these entries are too tangled to work out which cells are left. List the wanted cells under include."
        problems.refuse(problems.positions.of(("exclude",), key=True), message)
    assembler = CellBuilder(matrix, problems)
    cells = [assembler.cell(identifier, values) for identifier, values in chosen.items()]
    problems.raise_any()
    return cells


def with_axis(matrix: Matrix, axis: Axis) -> Matrix:
    return replace(matrix, axes={**matrix.axes, axis.name: axis})


def _chosen(matrix: Matrix, only: Selector, pairwise: bool, problems: ErrorCollector) -> dict[str, Values]:
    excluded = resolve_selectors(matrix, matrix.exclude)
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    includes = Includes(matrix, Product(domains, excluded))
    for name in only.keys() & domains.keys():
        domains[name] = [value for value in domains[name] if value in only[name]]
    product = Product(domains, excluded)
    rows: Iterable[Values]
    if pairwise:
        from envdoctor.matrix.expand.pairwise import covering_rows, fewest_rows

        _check_size(fewest_rows(product, MAX_CELLS), False, problems, "--only or exclude")
        rows = covering_rows(product, includes.selections(), MAX_CELLS)
    else:
        _check_size(*product.count(MAX_CELLS), problems, "--pairwise, --only or exclude")
        rows = product.rows()
    chosen = {name: values for name, values in includes.cells(rows) if not only or matches(only, values)}
    _check_size(len(chosen), not pairwise, problems, "--only or exclude")
    return chosen


def _check_size(cells: int, exact: bool, problems: ErrorCollector, remedies: str) -> None:
    if cells > MAX_CELLS:
        figure = f"{'' if exact else 'at least '}{cells:,}" if cells < 10**30 else f"over 10^{int(math.log10(cells))}"
        message = f"this makes {figure} cells, and the limit is {MAX_CELLS:,}. Use {remedies}."
        problems.refuse(problems.positions.of(("axes",), key=True), message)
