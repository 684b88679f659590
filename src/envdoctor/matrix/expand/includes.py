"""`include`, as in a GitHub Actions matrix: an entry adds keys to the cells it selects, or else is a cell itself."""

import itertools
from collections.abc import Iterable, Iterator

from envdoctor.matrix.expand.product import Product
from envdoctor.matrix.model import Matrix, Values, cell_id
from envdoctor.matrix.selectors import KnownValues


class Includes:
    """`whole` is the product before --only and --pairwise, which must never turn an entry into a cell of its own."""

    def __init__(self, matrix: Matrix, whole: Product) -> None:
        self._has_axes = bool(matrix.axes)
        self._own_cells: list[Values] = []
        # By the axes that select, then by their values: each entry's number and the keys that it adds.
        self._additions: dict[tuple[str, ...], dict[tuple[str, ...], list[tuple[int, Values]]]] = {}
        members = KnownValues(matrix).members
        for number, entry in enumerate(matrix.include):
            axes = tuple(name for name in matrix.axes if name in entry)
            extras = {name: value for name, value in entry.items() if name not in matrix.axes}
            mixes = list(itertools.product(*(members.get((name, entry[name]), [entry[name]]) for name in axes)))
            picks = [dict(zip(axes, mix, strict=True)) for mix in mixes]
            if matrix.axes and any(whole.example(pick) for pick in picks):
                for mix in mixes:
                    self._additions.setdefault(axes, {}).setdefault(mix, []).append((number, extras))
            else:
                self._own_cells += [pick | extras for pick in picks]

    def selections(self) -> Iterator[Values]:
        """The values that entries select cells by. A sample must hold such a cell, or the entry would go untried."""
        for axes, by_values in self._additions.items():
            for mix in by_values:
                yield dict(zip(axes, mix, strict=True))

    def cells(self, rows: Iterable[Values]) -> Iterator[tuple[str, Values]]:
        """Each cell's id and values."""
        if self._has_axes or not self._own_cells:
            for row in rows:
                yield cell_id(row), (row | self._added_to(row) if self._additions else row)
        for values in self._own_cells:
            yield cell_id(values), values

    def _added_to(self, row: Values) -> Values:
        found = [
            addition
            for axes, by_values in self._additions.items()
            for addition in by_values.get(tuple(map(row.__getitem__, axes)), ())
        ]
        return {name: value for _, extras in sorted(found) for name, value in extras.items()}
