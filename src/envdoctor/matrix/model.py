"""The types that describe a loaded matrix and its cells."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote

from msgspec import Struct, field
from msgspec.structs import replace

from envdoctor.matrix.errors import ErrorCollector, KeyPath, Positions
from envdoctor.matrix.recipe import RESOLUTIONS, Recipe, Record
from envdoctor.outcome import Outcome
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.versions import Order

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
