"""Few cells that still cover every allowed pair of values."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import covertable

from envdoctor.matrix.expand.product import Product
from envdoctor.matrix.model import Values

_Pair = frozenset[tuple[str, str]]
# covertable often packs pairs more tightly than _row_around does, in a time that grows with the square of the work.
_MAX_PAIRS_FOR_COVERTABLE = 5000


def fewest_rows(product: Product, enough: int) -> int:
    """A lower bound: the pairs of the two longest axes, less all that an entry could rule out."""
    longest = sorted(product.domains, key=lambda name: len(product.domains[name]))[-2:]
    on_those = [{name: entry[name] for name in longest if name in entry} for entry in product.excluded]
    return Product({name: product.domains[name] for name in longest}, on_those).count(enough)[0]


def covering_rows(product: Product, selections: Iterable[Values], enough: int) -> list[Values]:
    """Some row also has each allowed one of `selections`. It stops once it has more than `enough` rows."""
    domains = product.domains
    if len(domains) <= 2 or product.example({}) is None:
        return list(product.rows())
    selections = list(selections)
    starts = [[], *filter(None, [_rows_of_covertable(product)])]
    rows = min((_completed(start, product, selections, enough) for start in starts), key=len)
    positions = {name: {value: index for index, value in enumerate(values)} for name, values in domains.items()}
    return sorted(rows, key=lambda row: [positions[name][value] for name, value in row.items()])


def _completed(rows: list[Values], product: Product, selections: list[Values], enough: int) -> list[Values]:
    covered = {pair for row in rows for pair in _pairs_in(row)}
    for wanted in selections:
        missed = len(wanted) > 2 and not any(wanted.items() <= row.items() for row in rows)
        if missed and product.example(wanted):
            rows.append(_row_around(wanted, product, covered))
    for pair in _all_pairs(product):
        if len(rows) > enough:
            break
        if frozenset(pair.items()) not in covered and product.example(pair):
            rows.append(_row_around(pair, product, covered))
    return rows


def _pairs_in(row: Values) -> Iterator[_Pair]:
    return map(frozenset, combinations(row.items(), 2))


def _all_pairs(product: Product) -> Iterator[Values]:
    for (first, ones), (second, others) in combinations(sorted(product.domains.items(), key=lambda d: -len(d[1])), 2):
        yield from ({first: one, second: other} for one in ones for other in others)


def _rows_of_covertable(product: Product) -> list[Values]:
    """covertable is not told of exclusions: under them it is slow, and gives up on a pair at a dead end."""
    sizes = [len(values) for values in product.domains.values()]
    if (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2 > _MAX_PAIRS_FOR_COVERTABLE:
        return []
    sample = covertable.make([list(values) for values in product.domains.values()])  # type: ignore[attr-defined]
    rows = [dict(zip(product.domains, row, strict=True)) for row in sample]
    return [row for row in rows if product.example(row)]


def _row_around(fixed: Values, product: Product, covered: set[_Pair]) -> Values:
    """Give each other axis the allowed value that covers most new pairs, and mark them all as covered."""
    row = dict(fixed)
    for name, values in product.domains.items():
        if name not in row:
            gains = {
                value: sum(frozenset((item, (name, value))) not in covered for item in row.items()) for value in values
            }
            best_first = sorted(values, key=gains.__getitem__, reverse=True)
            row[name] = next(value for value in best_first if product.example({**row, name: value}))
    covered.update(_pairs_in(row))
    return {name: row[name] for name in product.domains}
