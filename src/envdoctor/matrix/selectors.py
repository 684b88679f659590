"""`exclude`, `when` and `--only`: which cells are meant."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.model import Axis, Matrix, Values
from envdoctor.matrix.order import Order, rank

# For some axes, the values that match.
Selector = Mapping[str, frozenset[str]]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt,
}  # fmt: skip
_CLAUSE = re.compile(rf"\s*({'|'.join(_COMPARISONS)})\s*(.*?)\s*")


def matches(selector: Selector, values: Values) -> bool:
    return all(values.get(axis) in chosen for axis, chosen in selector.items())


def version_range(text: str, order: Order) -> Callable[[str], bool]:
    clauses = []
    for part in text.split(","):
        clause = _CLAUSE.fullmatch(part)
        bound = rank(clause[2], order) if clause else None
        if not clause or bound is None:
            example = ">=2023-09-30" if order == "time" else ">=1.14,<2"
            raise ValueError(f'"{text}" is not a range. Write it like "{example}".')
        clauses.append((_COMPARISONS[clause[1]], bound))

    def contains(value: str) -> bool:
        position = rank(value, order)
        return position is not None and all(compare(position, bound) for compare, bound in clauses)

    return contains


def known_values(matrix: Matrix) -> dict[str, list[str]]:
    """Every name that a cell may have with its values, those that only `include` brings too."""
    known = {name: dict.fromkeys(axis.values) for name, axis in matrix.axes.items()}
    for entry in matrix.include:
        for name, value in entry.items():
            if not (name in matrix.axes and members(matrix.axes[name], value)):
                known.setdefault(name, {})[value] = None
    return {name: list(values) for name, values in known.items()}


def members(axis: Axis, group: str) -> list[str]:
    return [name for name, value in axis.values.items() if value.group == group]


def chosen_values(matrix: Matrix, name: str, terms: Sequence[str], known: Mapping[str, list[str]]) -> frozenset[str]:
    if name not in known:
        raise ValueError(f'unknown axis "{name}". {suggest(name, known)}')
    axis = matrix.axes.get(name) or Axis(name, {})
    chosen: set[str] = set()
    for term in terms:
        if term in known[name]:
            chosen.add(term)
        elif _CLAUSE.fullmatch(term):
            chosen.update(filter(version_range(term, axis.order), known[name]))
        elif axis.open:
            chosen.update(members(axis, term))
        else:
            raise ValueError(f'axis "{name}" has no value "{term}". {suggest(term, known[name])}')
    return frozenset(chosen)


def resolve(matrix: Matrix, entries: Sequence[Mapping[str, Sequence[str]]]) -> list[Selector]:
    known = known_values(matrix)
    return [{name: chosen_values(matrix, name, terms, known) for name, terms in entry.items()} for entry in entries]


def parse_only(matrix: Matrix, options: Sequence[str]) -> Selector:
    """Each option is `AXIS=V[,V…]`, `AXIS<V` or a cell's id. All of them must hold."""
    selector: dict[str, frozenset[str]] = {}
    known = known_values(matrix)
    for option in options:
        try:
            for name, terms in _split_option(option, known):
                chosen = chosen_values(matrix, name, terms, known)
                selector[name] = selector.get(name, chosen) & chosen
        except ValueError as error:
            raise EnvdoctorError(f"--only {option}: {error}") from None
    return selector


def _split_option(option: str, known: Mapping[str, list[str]]) -> list[tuple[str, list[str]]]:
    found: list[tuple[str, list[str]]] = []
    name, _, whole = option.partition("=")
    if whole in known.get(name, ()):
        return [(name, [whole])]
    for part in option.split(","):
        named = re.fullmatch(r"([^<>=!]+)(?:=(?!=)|(?=[<>]|[=!]=))(.*)", part)
        if named:
            found.append((unquote(named[1].strip()), [unquote(named[2].strip())]))
        elif not found:
            raise ValueError("write AXIS=VALUE, AXIS=V1,V2 or 'AXIS<VERSION'.")
        elif _CLAUSE.fullmatch(part) and _CLAUSE.fullmatch(found[-1][1][-1]):
            found[-1][1][-1] += f",{part}"
        else:
            found[-1][1].append(unquote(part.strip()))
    return found
