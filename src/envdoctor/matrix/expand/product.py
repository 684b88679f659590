"""The product of the axes less what is excluded, without visiting what is excluded."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from envdoctor.matrix.model import Values
from envdoctor.matrix.selectors import Selector

Domains = Mapping[str, Sequence[str]]
# A value, and as bits the exclude entries that are live once it is chosen: those that can still match the row.
_Choice = tuple[str, int]
_MAX_STEPS = 20_000
_MAX_WAYS = 2000


class TooComplexError(ValueError):
    """Exclusions can pose any logic puzzle, so the search for one row has a limit."""


class Product:
    def __init__(self, domains: Domains, excluded: Sequence[Selector]) -> None:
        self.domains = domains
        self.excluded = excluded
        self._names = list(domains)
        self._everything = (1 << len(excluded)) - 1
        self._naming = dict.fromkeys(domains, 0)
        self._matching = {name: dict.fromkeys(values, 0) for name, values in domains.items()}
        for bit, entry in enumerate(excluded):
            for name, values in entry.items():
                self._naming[name] |= 1 << bit
                for value in values & self._matching[name].keys():
                    self._matching[name][value] |= 1 << bit
        self._onward: dict[tuple[int, int], list[_Choice]] = {}

    def rows(self) -> Iterator[Values]:
        """In order, the last axis varying fastest."""
        stack: list[tuple[tuple[str, ...], int]] = [((), self._everything)] if self.example({}) is not None else []
        while stack:
            chosen, live = stack.pop()
            if len(chosen) == len(self._names):
                yield dict(zip(self._names, chosen, strict=True))
            else:
                stack += [((*chosen, value), rest) for value, rest in reversed(self._choices(len(chosen), live))]

    def count(self, enough: float) -> tuple[int, bool]:
        """The number of rows, and whether that is exact: a hard count stops once it has passed `enough`."""
        ways = Counter({self._everything: int(self.example({}) is not None)})
        for depth in range(len(self._names)):
            if len(ways) > _MAX_WAYS and ways.total() > enough:
                return ways.total(), False
            earlier, ways = +ways, Counter()
            for live, number in earlier.items():
                for _, rest in self._choices(depth, live):
                    ways[rest] += number
        return ways.total(), True

    def example(self, fixed: Values) -> Values | None:
        """Some row with these values, if one is allowed."""
        if not all(self.domains.values()) or any(value not in self._matching[name] for name, value in fixed.items()):
            return None
        live = self._everything
        for name, value in fixed.items():
            live = self._after(live, name, value)
        found = self._search([name for name in self._names if name not in fixed], live)
        if found is None:
            return None
        return {name: values[0] for name, values in self.domains.items()} | found | fixed

    def _after(self, live: int, name: str, value: str) -> int:
        return live & (~self._naming[name] | self._matching[name][value])

    def _choices(self, depth: int, live: int) -> list[_Choice]:
        """The values of one axis that lead to at least one row."""
        if (depth, live) not in self._onward:
            name = self._names[depth]
            choices = [(value, self._after(live, name, value)) for value in self.domains[name]]
            doubtful = {rest for _, rest in choices if rest}
            dead = {rest for rest in doubtful if self._search(self._names[depth + 1 :], rest) is None}
            self._onward[depth, live] = [choice for choice in choices if choice[1] not in dead]
        return self._onward[depth, live]

    def _search(self, free: list[str], live: int) -> Values | None:
        """Values for enough of the free axes that no entry is left live."""
        stack: list[tuple[Values, int]] = [({}, live)]
        for _ in range(_MAX_STEPS):
            if not stack:
                return None
            chosen, live = stack.pop()
            for name in free:
                if name not in chosen and self._naming[name] & live:
                    harmless = (value for value, matching in self._matching[name].items() if not live & matching)
                    if (value := next(harmless, None)) is not None:
                        chosen[name], live = value, live & ~self._naming[name]
            if not live:
                return chosen
            name, choices = self._tightest([name for name in free if name not in chosen], live)
            stack += [({**chosen, name: value}, rest) for rest, value in choices.items()]
        raise TooComplexError

    def _tightest(self, free: list[str], live: int) -> tuple[str, dict[int, str]]:
        """The axis with the fewest values that complete no entry, and those values by what they leave live."""
        named = named_twice = 0
        for name in free:
            named_twice |= named & self._naming[name]
            named |= self._naming[name]
        if live & ~named:
            return "", {}  # an entry has matched on all its axes
        fatal = live & ~named_twice
        options = {
            name: {
                self._after(live, name, value): value
                for value, bits in self._matching[name].items()
                if not bits & fatal
            }
            for name in free
            if self._naming[name] & live
        }
        return min(options.items(), key=lambda option: len(option[1]))


def count_allowed(domains: Domains, excluded: Sequence[Selector]) -> int:
    return Product(domains, excluded).count(math.inf)[0]
