"""A loaded matrix, its cells, and the selectors that pick cells for `exclude`, `when` and `--only`."""

import contextlib
import operator
import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote

from msgspec import Struct, field
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.errors import ErrorCollector, KeyPath, Positions
from envdoctor.matrix.recipe import RESOLUTIONS, Recipe, Record
from envdoctor.outcome import Outcome
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.versions import Order, sort_key

Values = dict[str, str]
# Axis → the name of a value with `discover` → its versions.
Discovered = dict[str, dict[str, list[str]]]
LATEST = "latest"
NONE = "none"
# In an overlay, the value of a variable or setting that is `none`. Text from a file cannot contain a NUL.
UNSET = "\0unset"
# In a template, the mapping of all names.
CELL_VARIABLE = "cell"
# `name==version` or `name=version`, perhaps with extras.
_PIN = re.compile(r"(?P<name>[\w.+-]+)(?:\[.*\])? ?==? ?(?P<version>\S+)")
# For some axes, the values that match.
Selector = Mapping[str, frozenset[str]]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt,
}  # fmt: skip
_CLAUSE = re.compile(rf"\s*({'|'.join(_COMPARISONS)})(.*)")


class Probe(Record, frozen=True):
    """A command and a regular expression that read an axis's real value from an environment."""

    run: str
    match: str


class AxisTarget(Record, frozen=True):
    """The package, interpreter, environment variable or machine setting that an axis's values set."""

    kind: Literal["pip", "conda", "apt", "env", "python", "machine"]
    name: str


class Discovery(Record, frozen=True):
    """Which versions of a package to take from an index, as given under `discover`."""

    kind: Literal["pip", "conda"]
    package: str
    range: str | None = None
    last: int | None = None
    each: Literal["release", "minor", "major"] = "release"
    prereleases: bool = False
    yanked: bool = False
    floor: bool = False


class CommitDiscovery(Record, frozen=True):
    """Which commits to take from a git repository, as given under `discover`."""

    git: str
    range: str | None = None
    last: int | None = None


class Expectation(Record, frozen=True):
    """One entry of `expect`. `outcomes` is empty for `any`."""

    outcomes: tuple[Outcome, ...] = ()
    signal: str | None = None
    frame: str | None = None
    output: str | None = None
    recognize: tuple[str, ...] = ()
    note: str | None = None
    fix: str | None = None
    link: str | None = None
    tests: tuple[str, ...] = ()


class Overlay(Struct, frozen=True):
    """The recipe keys of the top level or of one axis value, not yet rendered, and their place in the file."""

    keys: Mapping[str, Any]
    place: KeyPath


class AxisValue(Struct, frozen=True):
    """One value of an axis.

    With `discovery` it is a placeholder for the versions that an index lists. Each of those versions then has the
    placeholder's name as its `group`.
    """

    overlay: Overlay
    subject: AxisTarget | None = None
    discovery: Discovery | CommitDiscovery | None = None
    group: str | None = None
    recognize: tuple[str, ...] = ()
    # A commit's subject line.
    title: str | None = None


class Axis(Struct, frozen=True):
    """One thing that varies, with its values."""

    name: str
    values: Mapping[str, AxisValue]
    subject: AxisTarget | None = None
    probe: Probe | None = None
    recognize: tuple[str, ...] = ()
    title: str | None = None
    # True if not all values are known yet, as with `discover`. Selectors may then name values that are not listed.
    open: bool = False
    has_commits: bool = False

    @property
    def order(self) -> Order:
        """How the values are sorted and compared."""
        if self.has_commits:
            return "history"
        if self.name == "as_of":
            return "time"
        if self.subject and self.subject.kind == "machine" and self.subject.name in ("shm", "stack"):
            return "size"
        if self.subject and self.subject.kind in PACKAGE_SYNTAX:
            return PACKAGE_SYNTAX[self.subject.kind].order
        return "version"

    def value(self, name: str) -> AxisValue:
        """Return the value with this name, or a new one: `include` and bisection use values that are not listed."""
        return self.values.get(name) or AxisValue(Overlay({}, ("axes", self.name)), self.subject)

    def with_versions(self, found: Mapping[str, list[str]], titles: Mapping[str, str] | None = None) -> Self:
        """Return the axis with each `discover` value replaced by the versions that were found for it.

        A version that is also listed in the matrix keeps its listed keys.
        """
        values: dict[str, AxisValue] = {}
        for name, value in self.values.items():
            if not value.discovery:
                values[name] = value
                continue
            for version in found[name]:
                if version not in self.values or self.values[version].discovery:
                    title = (titles or {}).get(version)
                    values.setdefault(version, replace(value, discovery=None, group=name, title=title))
        return replace(self, values=values)

    def find_target(self, name: str) -> AxisTarget | None:
        """Return what a value is the version of: the declared target, or the package that its own keys pin to it."""
        value = self.value(name)
        if value.subject:
            return _canonical_target(value.subject.kind, value.subject.name)
        for kind in PACKAGE_SYNTAX:
            for requirement in value.overlay.keys.get(kind, ()):
                pin = _PIN.fullmatch(requirement)
                if pin and pin["version"] == name:
                    return _canonical_target(kind, pin["name"])
        return None

    def build_overlay(self, name: str) -> Overlay:
        """Return the recipe keys of a value: those written under it, merged over those that it implies."""
        value = self.value(name)
        keys = dict(value.overlay.keys)
        for key, implied in () if value.discovery else self._implied_keys(value.subject, name).items():
            if isinstance(implied, list):
                keys[key] = keys.get(key, []) + implied
            elif isinstance(implied, dict):
                keys[key] = implied | keys.get(key, {})
            else:
                keys.setdefault(key, implied)
        return Overlay(keys, value.overlay.place)

    def _implied_keys(self, target: AxisTarget | None, value: str) -> dict[str, Any]:
        """Return the recipe keys that install or set the target at this value."""
        if target is None or target.kind == "python":
            plain_values = [name for name, other in self.values.items() if not other.overlay.keys]
            return {self.name: value} if sets_recipe_key(self.name, [value, *plain_values]) else {}
        if target.kind in ("env", "machine"):
            return {target.kind: {target.name: UNSET if value == NONE else value}}
        if value == NONE:
            return {}
        if value == LATEST:
            return {target.kind: [target.name]}
        return {target.kind: [PACKAGE_SYNTAX[target.kind].write_pin(target.name, value)]}


def _canonical_target(kind: Any, name: str) -> AxisTarget:
    return AxisTarget(kind, PACKAGE_SYNTAX[kind].canonical_name(name) if kind in PACKAGE_SYNTAX else name)


class Matrix(Struct, frozen=True):
    """A matrix file, read and validated."""

    name: str
    path: Path
    shared: Overlay
    axes: Mapping[str, Axis]
    exclude: tuple[Mapping[str, list[str]], ...] = ()
    include: tuple[Values, ...] = ()
    expect: tuple[tuple[Mapping[str, list[str]], Expectation], ...] = ()
    title: str | None = None
    description: str | None = None
    links: tuple[str, ...] = ()
    positions: Positions = field(default_factory=Positions)

    def new_error_collector(self) -> ErrorCollector:
        """Return an empty error collector for this matrix's file."""
        return ErrorCollector(str(self.path), self.positions)


class Cell(Struct, frozen=True, gc=False):
    """One combination of values, with its recipe. `environment` is a hash, equal for cells that share one."""

    id: str
    values: Values
    recipe: Recipe
    environment: str


def sets_recipe_key(axis: str, values: list[str]) -> bool:
    """Return whether an axis sets the recipe key of its name. `resolution: [medium, highest]` is only a variable."""
    return axis in ("python", "base", "as_of") or (axis == "resolution" and set(values) <= set(RESOLUTIONS))


_ESCAPES = str.maketrans({"%": "%25", ",": "%2C", "=": "%3D"})


def cell_id(values: Mapping[str, str]) -> str:
    """Return a cell's id, such as `python=3.11,numpy=1.26`."""
    return ",".join(map(_format_id_part, values, values.values()))


def split_cell_id(name: str) -> list[tuple[str, str]]:
    """Return each axis that an id names, with its value."""
    parts = (part.partition("=") for part in name.split(","))
    return [(unquote(axis), unquote(value)) for axis, _, value in parts]


def find_shared_values(cells: list[Values]) -> Values:
    """Return the values that all these cells have."""
    return {axis: value for axis, value in cells[0].items() if all(other.get(axis) == value for other in cells)}


@lru_cache(maxsize=4096)
def _format_id_part(axis: str, value: str) -> str:
    return f"{axis.translate(_ESCAPES)}={value.translate(_ESCAPES)}"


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
