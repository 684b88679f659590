"""Apply `include` as GitHub Actions does: an entry adds keys to the cells it selects, or else becomes a new cell."""

import itertools
from collections.abc import Iterable, Iterator

from envdoctor.matrix.expand.product import Product
from envdoctor.matrix.model import Matrix, Values, cell_id
from envdoctor.matrix.selectors import KnownValues


class Includes:
    """The `include` entries of a matrix, sorted into those that add keys and those that are new cells.

    `full_product` is the product before --only and --pairwise, so that these options never turn an entry into a new
    cell.
    """

    def __init__(self, matrix: Matrix, full_product: Product) -> None:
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
            if matrix.axes and any(full_product.find_row(selection) for selection in selections):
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
