"""List, count and sample the rows of the product of the axes, without visiting the excluded ones.

A set of exclude entries is stored as the bits of an int. While a row is filled in, an entry is "live" if it can still
match the row. A row is allowed when no entry is live.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations

from envdoctor.matrix.model import Values
from envdoctor.matrix.selectors import Selector

Domains = Mapping[str, Sequence[str]]
# A value, and the entries that are live after it is chosen.
_Choice = tuple[str, int]
_MAX_STEPS = 20_000
_MAX_STATES = 2000
# An axis and one of its values.
_AxisValue = tuple[str, str]


class TooComplexError(ValueError):
    """The search for an allowed row took too many steps. Exclusions can express any logic puzzle."""


class Product:
    """All combinations of the values in `domains` that match no entry of `excluded`."""

    def __init__(self, domains: Domains, excluded: Sequence[Selector]) -> None:
        self.domains = domains
        self.excluded = excluded
        self._names = list(domains)
        self._all_entries = (1 << len(excluded)) - 1
        self._entries_by_axis = dict.fromkeys(domains, 0)
        self._entries_by_value = {name: dict.fromkeys(values, 0) for name, values in domains.items()}
        for bit, entry in enumerate(excluded):
            for name, values in entry.items():
                self._entries_by_axis[name] |= 1 << bit
                for value in values & self._entries_by_value[name].keys():
                    self._entries_by_value[name][value] |= 1 << bit
        self._choices_cache: dict[tuple[int, int], list[_Choice]] = {}

    def rows(self) -> Iterator[Values]:
        """Yield the allowed rows in order. The last axis varies fastest."""
        if self.find_row({}) is None:
            return
        stack: list[tuple[tuple[str, ...], int]] = [((), self._all_entries)]
        while stack:
            chosen, live = stack.pop()
            if len(chosen) == len(self._names):
                yield dict(zip(self._names, chosen, strict=True))
                continue
            for value, still_live in reversed(self._list_choices(len(chosen), live)):
                stack.append(((*chosen, value), still_live))

    def count(self, limit: float) -> tuple[int, bool]:
        """Return the number of rows, and whether it is exact. A slow count stops once it has passed `limit`."""
        if self.find_row({}) is None:
            return 0, True
        # For each set of live entries, the number of partial rows that lead to it.
        counts = Counter({self._all_entries: 1})
        for depth in range(len(self._names)):
            if len(counts) > _MAX_STATES and counts.total() > limit:
                return counts.total(), False
            previous, counts = counts, Counter()
            for live, number in previous.items():
                for _, still_live in self._list_choices(depth, live):
                    counts[still_live] += number
        return counts.total(), True

    def find_row(self, fixed: Values) -> Values | None:
        """Return an allowed row that has the `fixed` values, or None if there is none."""
        if not all(self.domains.values()):
            return None
        live = self._all_entries
        for name, value in fixed.items():
            if value not in self._entries_by_value[name]:
                return None
            live = self._narrow(live, name, value)
        found = self._search([name for name in self._names if name not in fixed], live)
        if found is None:
            return None
        return {name: values[0] for name, values in self.domains.items()} | found | fixed

    def _narrow(self, live: int, name: str, value: str) -> int:
        """Return the entries that stay live when the axis `name` gets `value`."""
        return live & (~self._entries_by_axis[name] | self._entries_by_value[name][value])

    def _list_choices(self, depth: int, live: int) -> list[_Choice]:
        """Return the values of the axis at `depth` that lead to at least one allowed row."""
        if (depth, live) not in self._choices_cache:
            name = self._names[depth]
            has_row = {0: True}
            choices = []
            for value in self.domains[name]:
                still_live = self._narrow(live, name, value)
                if still_live not in has_row:
                    has_row[still_live] = self._search(self._names[depth + 1 :], still_live) is not None
                if has_row[still_live]:
                    choices.append((value, still_live))
            self._choices_cache[depth, live] = choices
        return self._choices_cache[depth, live]

    def _search(self, free: list[str], live: int) -> Values | None:
        """Find values for some of the `free` axes that leave no entry live. Return None if that is impossible."""
        stack: list[tuple[Values, int]] = [({}, live)]
        for _ in range(_MAX_STEPS):
            if not stack:
                return None
            chosen, live = stack.pop()
            for name in free:
                if name in chosen or not self._entries_by_axis[name] & live:
                    continue
                # A value that no live entry matches is always a safe choice.
                for value, entries in self._entries_by_value[name].items():
                    if not live & entries:
                        chosen[name] = value
                        live &= ~self._entries_by_axis[name]
                        break
            if not live:
                return chosen
            name, choices = self._pick_axis([name for name in free if name not in chosen], live)
            for still_live, value in choices.items():
                stack.append(({**chosen, name: value}, still_live))
        raise TooComplexError

    def _pick_axis(self, free: list[str], live: int) -> tuple[str, dict[int, str]]:
        """Return the free axis with the fewest usable values, and those values by the entries that they leave live."""
        named = named_twice = 0
        for name in free:
            named_twice |= named & self._entries_by_axis[name]
            named |= self._entries_by_axis[name]
        if live & ~named:
            return "", {}  # an entry has matched on all its axes
        # These entries have one free axis left, so a value that matches one of them excludes the row.
        almost_matched = live & ~named_twice
        options: dict[str, dict[int, str]] = {}
        for name in free:
            if self._entries_by_axis[name] & live:
                options[name] = {}
                for value, entries in self._entries_by_value[name].items():
                    if not entries & almost_matched:
                        options[name][self._narrow(live, name, value)] = value
        return min(options.items(), key=lambda option: len(option[1]))


def count_minimum_rows(product: Product, limit: int) -> int:
    """Return a lower bound for a sample's size: the pairs of the two longest axes that no exclude entry could match."""
    longest = sorted(product.domains, key=lambda name: len(product.domains[name]))[-2:]
    excluded = [{name: entry[name] for name in longest if name in entry} for entry in product.excluded]
    domains = {name: product.domains[name] for name in longest}
    return Product(domains, excluded).count(limit)[0]


def sample_rows(product: Product, required: Iterable[Values], limit: int) -> list[Values]:
    """Return rows, in grid order, that cover every allowed pair and every allowed combination in `required`.

    The search stops once it has more than `limit` rows.
    """
    if len(product.domains) <= 2 or product.find_row({}) is None:
        return list(product.rows())
    sample = _Sample(product)
    for values in required:
        is_missing = len(values) > 2 and not any(values.items() <= row.items() for row in sample.rows)
        if is_missing and product.find_row(values):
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


def _list_pairs(product: Product) -> Iterator[tuple[_AxisValue, _AxisValue]]:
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
        self.partners: defaultdict[_AxisValue, set[_AxisValue]] = defaultdict(set)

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
