"""A matrix to its cells, by the rules of a GitHub Actions matrix."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from envdoctor.matrix.assemble import Assembler
from envdoctor.matrix.model import Axis, Cell, Matrix, Values, cell_id
from envdoctor.matrix.problems import Problems
from envdoctor.matrix.product import allowed, count_allowed
from envdoctor.matrix.selectors import Selector, matches, members, resolve

MOST_CELLS = 100_000
_CELLS_SEARCHED_FOR_MISTAKES = 5000


def expand(matrix: Matrix, *, only: Selector | None = None, pairwise: bool = False) -> list[Cell]:
    """The cells in order. Values under `discover` must have been found already."""
    problems = matrix.problems()
    only = only or {}
    domains = {
        name: [value for value in axis.values if name not in only or value in only[name]]
        for name, axis in matrix.axes.items()
    }
    excluded = resolve(matrix, matrix.exclude)
    if pairwise:
        from envdoctor.matrix.pairwise import covering_rows

        rows: Iterable[Values] = covering_rows(domains, excluded)
    else:
        _check_size(count_allowed(domains, excluded), problems)
        rows = allowed(domains, excluded)
    chosen = {name: values for name, values in _with_includes(matrix, rows, excluded) if matches(only, values)}
    _check_size(len(chosen), problems)
    assembler = Assembler(matrix, problems)
    cells = [assembler.cell(name, values) for name, values in chosen.items()]
    problems.raise_any()
    return cells


def find_mistakes(matrix: Matrix, problems: Problems, *, run_was_typed: bool) -> None:
    """Add the mistakes that only cells reveal to those of a file that is already known to be bad."""
    excluded: list[Selector] = []
    for entry in filter(None, matrix.exclude):
        with contextlib.suppress(ValueError):
            excluded += resolve(matrix, [entry])
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    rows = islice(allowed(domains, excluded), _CELLS_SEARCHED_FOR_MISTAKES)
    assembler = Assembler(matrix, problems, require_run=not run_was_typed)
    for name, values in _with_includes(matrix, rows, excluded):
        if not any(axis.value(values[axis.name]).discovery for axis in matrix.axes.values() if axis.name in values):
            assembler.cell(name, values)


def with_axis(matrix: Matrix, axis: Axis) -> Matrix:
    return replace(matrix, axes={**matrix.axes, axis.name: axis})


def _check_size(cells: int, problems: Problems) -> None:
    if cells > MOST_CELLS:
        figure = f"{cells:,}" if cells < 10**30 else f"about 10^{math.log10(cells):.0f}"
        message = f"this makes {figure} cells, and the limit is {MOST_CELLS:,}. Use --pairwise, --only or exclude."
        problems.add(("axes",), message, key=True)
        raise problems.error()


def _with_includes(
    matrix: Matrix, rows: Iterable[Values], excluded: Sequence[Selector]
) -> Iterator[tuple[str, Values]]:
    additions: list[tuple[Selector, Values]] = []
    own_cells: list[Values] = []
    for entry in matrix.include:
        selector = {
            name: frozenset(members(axis, entry[name]) or [entry[name]])
            for name, axis in matrix.axes.items()
            if name in entry
        }
        extras = {name: value for name, value in entry.items() if name not in matrix.axes}
        if matrix.axes and _selects_a_cell(selector, matrix.axes, excluded):
            additions.append((selector, extras))
        else:
            own_cells += [
                row | extras for row in allowed({name: sorted(chosen) for name, chosen in selector.items()}, [])
            ]
    if matrix.axes or not own_cells:
        for row in rows:
            name = cell_id(row)
            for selector, extras in additions:
                if matches(selector, row):
                    row.update(extras)
            yield name, row
    for values in own_cells:
        yield cell_id(values), values


def _selects_a_cell(selector: Selector, axes: Mapping[str, Axis], excluded: Sequence[Selector]) -> bool:
    """Asked of the whole product, so that sampling and --only never turn an entry into a cell of its own."""
    domains = {
        name: [value for value in axis.values if name not in selector or value in selector[name]]
        for name, axis in axes.items()
    }
    return count_allowed(domains, excluded) > 0
