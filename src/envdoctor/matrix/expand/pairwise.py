"""Choose few rows that still cover every allowed pair of values."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from envdoctor.matrix.expand.product import Product
from envdoctor.matrix.model import Values

# An axis and one of its values.
_Choice = tuple[str, str]


def count_minimum_rows(product: Product, limit: int) -> int:
    """Return a lower bound for a sample's size: the pairs of the two longest axes that no exclude entry could match."""
    longest = sorted(product.domains, key=lambda name: len(product.domains[name]))[-2:]
    excluded = [{name: entry[name] for name in longest if name in entry} for entry in product.excluded]
    domains = {name: product.domains[name] for name in longest}
    count, _ = Product(domains, excluded).count(limit)
    return count


def sample_rows(product: Product, required: Iterable[Values], limit: int) -> list[Values]:
    """Return rows, in grid order, that cover every allowed pair and every allowed combination in `required`.

    The search stops once it has more than `limit` rows.
    """
    if len(product.domains) <= 2 or product.find_row({}) is None:
        return list(product.rows())
    sample = _Sample(product)
    for values in required:
        if len(values) > 2 and not sample.contains(values) and product.find_row(values):
            sample.add_row(values)
    for first, second in _list_pairs(product):
        if len(sample.rows) > limit:
            break
        values = dict([first, second])
        if second not in sample.partners[first] and product.find_row(values):
            sample.add_row(values)

    positions = {}
    for name, domain in product.domains.items():
        positions[name] = {value: index for index, value in enumerate(domain)}
    return sorted(sample.rows, key=lambda row: [positions[name][value] for name, value in row.items()])


def _list_pairs(product: Product) -> Iterator[tuple[_Choice, _Choice]]:
    """Yield every pair of values, those of the longest axes first."""
    names = sorted(product.domains, key=lambda name: -len(product.domains[name]))
    for first_axis, second_axis in combinations(names, 2):
        for second_value in product.domains[second_axis]:
            for first_value in product.domains[first_axis]:
                yield (first_axis, first_value), (second_axis, second_value)


class _Sample:
    """The rows chosen so far, and the pairs that they cover."""

    def __init__(self, product: Product) -> None:
        self._product = product
        self.rows: list[Values] = []
        # For each value, the values of other axes that it shares a row with.
        self.partners: defaultdict[_Choice, set[_Choice]] = defaultdict(set)

    def contains(self, values: Values) -> bool:
        """Return whether some row has all these values."""
        return any(values.items() <= row.items() for row in self.rows)

    def add_row(self, fixed: Values) -> None:
        """Add a row with the `fixed` values, and choose the others so that they cover many new pairs."""
        row = dict(fixed)
        free = [name for name in self._product.domains if name not in fixed]
        # The first round fills the row. The second improves each choice, now that the others are known.
        for _ in range(2):
            for name in free:
                row.pop(name, None)
                row[name] = self._choose_value(name, row)
        for choice in row.items():
            self.partners[choice].update(row.items())
        self.rows.append({name: row[name] for name in self._product.domains})

    def _choose_value(self, name: str, row: Values) -> str:
        """Return the allowed value that adds most new pairs to `row`; on a tie, the one with fewest pairs so far."""

        def count_covered(value: str) -> tuple[int, int]:
            partners = self.partners[name, value]
            return len(partners.intersection(row.items())), len(partners)

        best_first = sorted(self._product.domains[name], key=count_covered)
        return next(value for value in best_first if self._product.find_row({**row, name: value}))
