"""A matrix to its cells, by the rules of a GitHub Actions matrix."""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from envdoctor.matrix.assemble import Assembler
from envdoctor.matrix.collector import collector_paused
from envdoctor.matrix.includes import Includes
from envdoctor.matrix.model import Axis, Cell, Matrix, Values
from envdoctor.matrix.problems import Problems
from envdoctor.matrix.product import Product, TooTangled
from envdoctor.matrix.selectors import Selector, matches, resolve

MOST_CELLS = 100_000


@collector_paused()
def expand(matrix: Matrix, *, only: Selector | None = None, pairwise: bool = False) -> list[Cell]:
    """The cells in order. Values under `discover` must have been found already."""
    problems = matrix.problems()
    try:
        chosen = _chosen(matrix, only or {}, pairwise, problems)
    except TooTangled:
        message = "these entries are too tangled to work out which cells are left. List the wanted cells under include."
        problems.refuse(problems.positions.of(("exclude",), key=True), message)
    assembler = Assembler(matrix, problems)
    cells = [assembler.cell(identifier, values) for identifier, values in chosen.items()]
    problems.raise_any()
    return cells


def with_axis(matrix: Matrix, axis: Axis) -> Matrix:
    return replace(matrix, axes={**matrix.axes, axis.name: axis})


def _chosen(matrix: Matrix, only: Selector, pairwise: bool, problems: Problems) -> dict[str, Values]:
    excluded = resolve(matrix, matrix.exclude)
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    includes = Includes(matrix, Product(domains, excluded))
    for name in only.keys() & domains.keys():
        domains[name] = [value for value in domains[name] if value in only[name]]
    product = Product(domains, excluded)
    rows: Iterable[Values]
    if pairwise:
        from envdoctor.matrix.pairwise import covering_rows, fewest_rows

        _check_size(fewest_rows(product, MOST_CELLS), False, problems, "--only or exclude")
        rows = covering_rows(product, includes.selections(), MOST_CELLS)
    else:
        _check_size(*product.count(MOST_CELLS), problems, "--pairwise, --only or exclude")
        rows = product.rows()
    chosen = {name: values for name, values in includes.cells(rows) if not only or matches(only, values)}
    _check_size(len(chosen), not pairwise, problems, "--only or exclude")
    return chosen


def _check_size(cells: int, exact: bool, problems: Problems, remedies: str) -> None:
    if cells > MOST_CELLS:
        figure = f"{'' if exact else 'at least '}{cells:,}" if cells < 10**30 else f"over 10^{int(math.log10(cells))}"
        message = f"this makes {figure} cells, and the limit is {MOST_CELLS:,}. Use {remedies}."
        problems.refuse(problems.positions.of(("axes",), key=True), message)
