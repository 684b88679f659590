"""A matrix as the rest of envdoctor sees it."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from envdoctor.matrix.errors import ErrorCollector, KeyPath, Positions
from envdoctor.matrix.recipe import Recipe, Record
from envdoctor.outcome import Outcome
from envdoctor.util.versions import Order

Values = dict[str, str]
# Axis → the name of a discovering value → its versions.
Discovered = dict[str, dict[str, list[str]]]
PackageKind = Literal["pip", "conda", "apt"]
LATEST = "latest"
NONE = "none"
# In a template, the mapping of all names.
CELL_VARIABLE = "cell"
KEY_AXES = ("python", "base", "as_of")


class Probe(Record, frozen=True):
    run: str
    match: str


class AxisTarget(Record, frozen=True):
    """The thing whose version or content an axis's values are."""

    kind: Literal["pip", "conda", "apt", "env", "python"]
    name: str


class Discovery(Record, frozen=True):
    kind: Literal["pip", "conda"]
    package: str
    range: str | None = None
    last: int | None = None
    each: Literal["release", "minor", "major"] = "release"
    prereleases: bool = False
    yanked: bool = False


class Expectation(Record, frozen=True):
    """`outcomes` is empty for `any`."""

    outcomes: tuple[Outcome, ...] = ()
    signal: str | None = None
    frame: str | None = None
    output: str | None = None
    recognize: tuple[str, ...] = ()
    note: str | None = None
    fix: str | None = None
    link: str | None = None


class Overlay(Struct, frozen=True):
    """Recipe keys as they were typed, and where."""

    keys: Mapping[str, Any]
    place: KeyPath


class AxisValue(Struct, frozen=True):
    """With `discovery` it stands for versions yet to be found, and each of those has this one's name as `group`."""

    overlay: Overlay
    subject: AxisTarget | None = None
    discovery: Discovery | None = None
    group: str | None = None
    recognize: tuple[str, ...] = ()


class Axis(Struct, frozen=True):
    name: str
    values: Mapping[str, AxisValue]
    subject: AxisTarget | None = None
    probe: Probe | None = None
    recognize: tuple[str, ...] = ()
    title: str | None = None
    # Whether selectors may name values that it lacks, as they may where an index decides.
    open: bool = False

    @property
    def order(self) -> Order:
        if self.name == "as_of":
            return "time"
        return "debian" if self.subject and self.subject.kind == "apt" else "version"

    def value(self, name: str) -> AxisValue:
        """`include` and bisection bring values that are not listed."""
        return self.values.get(name) or AxisValue(Overlay({}, ("axes", self.name)), self.subject)


class Matrix(Struct, frozen=True):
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

    def problems(self) -> ErrorCollector:
        return ErrorCollector(str(self.path), self.positions)


class Cell(Struct, frozen=True, gc=False):
    """`environment` is equal for cells that share one."""

    id: str
    values: Values
    recipe: Recipe
    environment: str


_ESCAPES = str.maketrans({"%": "%25", ",": "%2C", "=": "%3D"})


def cell_id(values: Mapping[str, str]) -> str:
    return ",".join(map(_id_part, values, values.values()))


@lru_cache(maxsize=4096)
def _id_part(axis: str, value: str) -> str:
    return f"{axis.translate(_ESCAPES)}={value.translate(_ESCAPES)}"
