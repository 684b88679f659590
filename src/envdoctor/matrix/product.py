"""The product of the axes less what is excluded, without visiting what is excluded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from envdoctor.matrix.model import Values
from envdoctor.matrix.selectors import Selector

Domains = Mapping[str, Sequence[str]]


class _Exclusions:
    """Tracks, as bits, which entries can still match a row whose first axes are chosen."""

    def __init__(self, domains: Domains, excluded: Sequence[Selector]) -> None:
        self.everything = (1 << len(excluded)) - 1
        self.surviving = {
            name: {
                value: sum(1 << bit for bit, entry in enumerate(excluded) if name not in entry or value in entry[name])
                for value in values
            }
            for name, values in domains.items()
        }
        depth_of = {name: depth for depth, name in enumerate(domains)}
        self.decided = dict.fromkeys(domains, 0)
        for bit, entry in enumerate(excluded):
            self.decided[max(entry, key=depth_of.__getitem__)] |= 1 << bit

    def choices(self, name: str, live: int) -> Iterator[tuple[str, int]]:
        for value, surviving in self.surviving[name].items():
            if not live & surviving & self.decided[name]:
                yield value, live & surviving


def count_allowed(domains: Domains, excluded: Sequence[Selector]) -> int:
    exclusions = _Exclusions(domains, excluded)
    ways = Counter({exclusions.everything: 1})
    for name in domains:
        earlier, ways = ways, Counter()
        for live, number in earlier.items():
            for _, still_live in exclusions.choices(name, live):
                ways[still_live] += number
    return ways.total()


def allowed(domains: Domains, excluded: Sequence[Selector]) -> Iterator[Values]:
    """In order, the last axis varying fastest."""
    exclusions = _Exclusions(domains, excluded)
    names = list(domains)
    stack: list[tuple[tuple[str, ...], int]] = [((), exclusions.everything)] if all(domains.values()) else []
    while stack:
        chosen, live = stack.pop()
        if len(chosen) == len(names):
            yield dict(zip(names, chosen, strict=True))
        else:
            stack += reversed(
                [((*chosen, value), rest) for value, rest in exclusions.choices(names[len(chosen)], live)]
            )
