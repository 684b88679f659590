"""Few cells that still cover every allowed pair of values."""

from collections.abc import Sequence
from itertools import combinations

from covertable import Controller

from envdoctor.matrix.model import Values
from envdoctor.matrix.product import Domains, allowed, count_allowed
from envdoctor.matrix.selectors import Selector, matches


def covering_rows(domains: Domains, excluded: Sequence[Selector]) -> list[Values]:
    if len(domains) <= 2 or not all(domains.values()):
        return list(allowed(domains, excluded))
    rows = [row for row in _sampled(domains, excluded) if not any(matches(entry, row) for entry in excluded)]
    rows += _rows_for_missed_pairs(rows, domains, excluded)
    positions = {name: {value: index for index, value in enumerate(values)} for name, values in domains.items()}
    return sorted(rows, key=lambda row: [positions[name][value] for name, value in row.items()])


def _sampled(domains: Domains, excluded: Sequence[Selector]) -> list[Values]:
    # covertable reads a dot in a name as a path, so the axes go in by number.
    numbers = {name: str(number) for number, name in enumerate(domains)}
    constraints = [
        {
            "operator": "not",
            "condition": {
                "operator": "and",
                "conditions": [
                    {"operator": "in", "left": numbers[name], "values": sorted(values)}
                    for name, values in entry.items()
                ],
            },
        }
        for entry in excluded
    ]
    factors = {numbers[name]: list(values) for name, values in domains.items()}
    sample = Controller(factors, constraints=constraints).make()  # type: ignore[no-untyped-call]
    return [{name: row[number] for name, number in numbers.items()} for row in sample if len(row) == len(numbers)]


def _rows_for_missed_pairs(rows: list[Values], domains: Domains, excluded: Sequence[Selector]) -> list[Values]:
    """covertable gives up on a pair when its greedy search meets a dead end; an exact search does not."""
    covered = {pair for row in rows for pair in combinations(row.items(), 2)}
    added = []
    for first, second in combinations(domains, 2):
        for a, b in ((a, b) for a in domains[first] for b in domains[second]):
            if ((first, a), (second, b)) in covered:
                continue
            narrowed = {**domains, first: [a], second: [b]}
            if count_allowed(narrowed, excluded):
                for name, values in narrowed.items():
                    narrowed[name] = next([v] for v in values if count_allowed({**narrowed, name: [v]}, excluded))
                added.append({name: values[0] for name, values in narrowed.items()})
                covered.update(combinations(added[-1].items(), 2))
    return added
