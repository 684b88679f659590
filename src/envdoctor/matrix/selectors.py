"""Select cells by their values, for `exclude`, `when` and `--only`."""

import contextlib
import operator
import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from itertools import islice
from typing import Any
from urllib.parse import unquote

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import Axis, Matrix, Values, split_cell_id
from envdoctor.util.versions import Order, sort_key

# For some axes, the values that match.
Selector = Mapping[str, frozenset[str]]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt,
}  # fmt: skip
_CLAUSE = re.compile(rf"\s*({'|'.join(_COMPARISONS)})(.*)")


def matches(selector: Mapping[str, Container[str | None]], values: Values) -> bool:
    """Return whether a cell with these values is selected."""
    return all(values.get(axis) in selected for axis, selected in selector.items())


def version_range(text: str, order: Order) -> Callable[[str], bool]:
    """Parse a range such as `>=1.14,<2` into a function that tests a value."""
    clauses = []
    for part in text.split(","):
        clause = _CLAUSE.fullmatch(part)
        bound = sort_key(clause[2].strip(), order) if clause else None
        if not clause or bound is None:
            example = ">=2023-09-30" if order == "time" else ">=1.14,<2"
            raise ValueError(f'"{text}" is not a range. Write it like "{example}".')
        clauses.append((_COMPARISONS[clause[1]], bound))

    def contains(value: str) -> bool:
        position = sort_key(value, order)
        return position is not None and all(compare(position, bound) for compare, bound in clauses)

    return contains


def _select_commits(term: str, commits: list[str]) -> list[str]:
    """Return the commits, given oldest first, that match a short id or a range of them, such as `>=1a2b3c4`."""
    positions = list(range(len(commits)))
    for part in term.split(","):
        clause = _CLAUSE.fullmatch(part)
        comparison, prefix = (clause[1], clause[2].strip()) if clause else ("==", part)
        found = [index for index, commit in enumerate(commits) if commit.startswith(prefix.lower())]
        if len(found) != 1:
            raise ValueError(f'"{prefix}" starts the id of {len(found)} commits of this axis, not of one.')
        positions = [index for index in positions if _COMPARISONS[comparison](index, found[0])]
    return [commits[index] for index in positions]


class KnownValues:
    """All axes and their values, including those that only `include` adds."""

    def __init__(self, matrix: Matrix) -> None:
        self._axes = matrix.axes
        self.by_axis = {name: dict.fromkeys(axis.values) for name, axis in matrix.axes.items()}
        # By axis and group, the versions that were discovered under that name.
        self.groups: dict[tuple[str, str], list[str]] = {}
        for axis in matrix.axes.values():
            for name, value in axis.values.items():
                if value.group is not None:
                    self.groups.setdefault((axis.name, value.group), []).append(name)
        for entry in matrix.include:
            for name, added in entry.items():
                if (name, added) not in self.groups:
                    self.by_axis.setdefault(name, {})[added] = None

    def find(self, name: str, term: str) -> list[str]:
        """Return the values of an axis that match a value, a range or a group. Raise ValueError for any other term."""
        if name not in self.by_axis:
            raise ValueError(f'unknown axis "{name}". {suggest(name, self.by_axis)}')
        known, axis = self.by_axis[name], self._axes.get(name) or Axis(name, {})
        if term in known:
            return [term]
        if (name, term) in self.groups:
            return self.groups[name, term]
        if axis.has_commits:
            is_undiscovered = any(value.discovery for value in axis.values.values())
            return [] if is_undiscovered else _select_commits(term, list(known))
        if _CLAUSE.fullmatch(term):
            return list(filter(version_range(term, axis.order), known))
        if axis.open:
            return []
        raise ValueError(f'axis "{name}" has no value "{term}". {suggest(term, islice(known, 500))}')

    def select(self, name: str, terms: Sequence[str]) -> frozenset[str]:
        """Return the values that match any term. An unknown term matches nothing: bisection may have removed it."""
        selected: set[str] = set()
        for term in terms:
            with contextlib.suppress(ValueError):
                selected.update(self.find(name, term))
        return frozenset(selected)


def known_values(matrix: Matrix) -> dict[str, list[str]]:
    """Return the values of each axis, including those that only `include` adds."""
    return {name: list(values) for name, values in KnownValues(matrix).by_axis.items()}


def resolve_selectors(matrix: Matrix, entries: Sequence[Mapping[str, Sequence[str]]]) -> list[Selector]:
    """Replace the ranges and groups in each entry with the values that they match."""
    known = KnownValues(matrix)
    return [{name: known.select(name, terms) for name, terms in entry.items()} for entry in entries]


def parse_only(matrix: Matrix, options: Sequence[str]) -> Selector:
    """Parse `--only` options into one selector that requires all of them.

    Each option is `AXIS=V[,V…]`, `AXIS<V` or a cell's id.
    """
    selector: dict[str, frozenset[str]] = {}
    known = KnownValues(matrix)
    for option in options:
        try:
            for name, terms in _split_option(option, known.by_axis):
                selected = frozenset(value for term in terms for value in known.find(name, term))
                selector[name] = selector.get(name, selected) & selected
        except ValueError as error:
            raise EnvdoctorError(f"--only {option}: {error}") from None
    return selector


def _split_option(option: str, known: Mapping[str, Collection[str]]) -> list[tuple[str, list[str]]]:
    """Split one `--only` option into axes, each with its values or ranges."""
    name, _, value = option.partition("=")
    if value in known.get(name, ()):  # one value, which may itself contain "," or "="
        return [(name, [value])]

    id_parts = split_cell_id(option)
    if "=" in option and all(value in known.get(name, ()) for name, value in id_parts):
        return [(name, [value]) for name, value in id_parts]

    axes: list[tuple[str, list[str]]] = []
    terms: list[str] = []  # those of the last axis
    for part in option.split(","):
        new_axis = re.fullmatch(r"([^<>=!]+)(?:=(?!=)|(?=[<>]|[=!]=))(.*)", part.strip())
        if new_axis:
            terms = [unquote(new_axis[2].strip())]
            axes.append((unquote(new_axis[1].strip()), terms))
        elif not axes:
            raise ValueError("write AXIS=VALUE, AXIS=V1,V2 or 'AXIS<VERSION'.")
        elif _CLAUSE.fullmatch(part) and _CLAUSE.fullmatch(terms[-1]):
            terms[-1] += f",{part}"  # the range continues, as in ">=1,<2"
        else:
            terms.append(unquote(part.strip()))
    return axes
