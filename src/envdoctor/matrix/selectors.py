"""`exclude`, `when` and `--only`: which cells are meant."""

import contextlib
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import Any
from urllib.parse import unquote

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import Axis, Matrix, Values
from envdoctor.util.versions import Order, sort_key

# For some axes, the values that match.
Selector = Mapping[str, frozenset[str]]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt,
}  # fmt: skip
_CLAUSE = re.compile(rf"\s*({'|'.join(_COMPARISONS)})(.*)")


def matches(selector: Selector, values: Values) -> bool:
    return all(values.get(axis) in chosen for axis, chosen in selector.items())


def version_range(text: str, order: Order) -> Callable[[str], bool]:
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


class KnownValues:
    """Every name that a cell may have with its values, those that only `include` brings too."""

    def __init__(self, matrix: Matrix) -> None:
        self._axes = matrix.axes
        self.known = {name: dict.fromkeys(axis.values) for name, axis in matrix.axes.items()}
        # By axis and group, the versions that were discovered under that name.
        self.members: dict[tuple[str, str], list[str]] = {}
        for axis in matrix.axes.values():
            for name, value in axis.values.items():
                if value.group is not None:
                    self.members.setdefault((axis.name, value.group), []).append(name)
        for entry in matrix.include:
            for name, added in entry.items():
                if (name, added) not in self.members:
                    self.known.setdefault(name, {})[added] = None

    def check(self, name: str, term: str) -> None:
        if name not in self.known:
            raise ValueError(f'unknown axis "{name}". {suggest(name, self.known)}')
        if term in self.known[name]:
            return
        if _CLAUSE.fullmatch(term):
            version_range(term, self._axis(name).order)
        elif not self._axis(name).open:
            raise ValueError(f'axis "{name}" has no value "{term}". {suggest(term, islice(self.known[name], 500))}')

    def meant_by(self, name: str, terms: Sequence[str]) -> frozenset[str]:
        """A term that `check` once passed means nothing after bisection has taken its value off the axis."""
        known = self.known.get(name, {})
        chosen: set[str] = set()
        for term in terms:
            if term in known:
                chosen.add(term)
            elif _CLAUSE.fullmatch(term):
                with contextlib.suppress(ValueError):
                    chosen.update(filter(version_range(term, self._axis(name).order), known))
            else:
                chosen.update(self.members.get((name, term), ()))
        return frozenset(chosen)

    def _axis(self, name: str) -> Axis:
        return self._axes.get(name) or Axis(name, {})


def known_values(matrix: Matrix) -> dict[str, list[str]]:
    return {name: list(values) for name, values in KnownValues(matrix).known.items()}


def resolve_selectors(matrix: Matrix, entries: Sequence[Mapping[str, Sequence[str]]]) -> list[Selector]:
    choices = KnownValues(matrix)
    return [{name: choices.meant_by(name, terms) for name, terms in entry.items()} for entry in entries]


def parse_only(matrix: Matrix, options: Sequence[str]) -> Selector:
    """Each option is `AXIS=V[,V…]`, `AXIS<V` or a cell's id. All of them must hold."""
    selector: dict[str, frozenset[str]] = {}
    choices = KnownValues(matrix)
    for option in options:
        try:
            for name, terms in _split_option(option, choices.known):
                for term in terms:
                    choices.check(name, term)
                chosen = choices.meant_by(name, terms)
                selector[name] = selector.get(name, chosen) & chosen
        except ValueError as error:
            raise EnvdoctorError(f"--only {option}: {error}") from None
    return selector


def _split_option(option: str, known: Mapping[str, Collection[str]]) -> list[tuple[str, list[str]]]:
    found: list[tuple[str, list[str]]] = []
    name, _, whole = option.partition("=")
    if whole in known.get(name, ()):
        return [(name, [whole])]
    in_id = [(unquote(name), unquote(value)) for name, _, value in (part.partition("=") for part in option.split(","))]
    if all(value in known.get(name, ()) for name, value in in_id) and "=" in option:
        return [(name, [value]) for name, value in in_id]
    for part in option.split(","):
        named = re.fullmatch(r"([^<>=!]+)(?:=(?!=)|(?=[<>]|[=!]=))(.*)", part.strip())
        if named:
            found.append((unquote(named[1].strip()), [unquote(named[2].strip())]))
        elif not found:
            raise ValueError("write AXIS=VALUE, AXIS=V1,V2 or 'AXIS<VERSION'.")
        elif _CLAUSE.fullmatch(part) and _CLAUSE.fullmatch(found[-1][1][-1]):
            found[-1][1][-1] += f",{part}"
        else:
            found[-1][1].append(unquote(part.strip()))
    return found
