"""The data that `check` and the report's page decide from. The page's scripts use these field names."""

from msgspec import Struct

from envdoctor.matrix.model import AxisTarget
from envdoctor.outcome import Outcome
from envdoctor.util.versions import Order


class Component(Struct, frozen=True):
    """A package, interpreter or environment variable on a user's machine."""

    kind: str
    name: str
    # "pip:jinja2": its name in `UserConfig.installed`.
    key: str

    @classmethod
    def from_target(cls, target: AxisTarget) -> "Component":
        """Return the component that an axis varies. Conda's `python` package counts as the interpreter."""
        kind = "python" if (target.kind, target.name) == ("conda", "python") else target.kind
        return cls(kind, target.name, f"{kind}:{target.name}")


class CheckValue(Struct, frozen=True):
    """One value of an axis, and how to recognize it."""

    name: str
    package: Component | None
    # The characters that may follow this value in a user's version: 7.3.0 matches 7, but for pip 2.1.5 is not 2.1.
    extends_at: str
    recognize: list[str]


class CheckAxis(Struct, frozen=True):
    """One axis, and how to read the user's value for it."""

    name: str
    values: list[CheckValue]
    order: Order
    # The values that have an order, oldest first.
    ordered: list[str]
    packages: list[Component]
    # Whether a version is the only thing worth reading for this axis.
    versions: bool
    # The matrix's own patterns, and the built-in ones, best first.
    recognize: list[str]
    prose: list[str]


class CellSetup(Struct, frozen=True):
    """A cell's platform, and its versions apart from its axes. `pins` are indexes into `CheckData.pins`."""

    platform: str
    pins: tuple[int, ...]


class CheckCell(Struct, frozen=True, omit_defaults=True):
    """One cell. `values` and `held` are in the order of the axes; the numbers are indexes into CheckData's lists."""

    id: str
    values: list[str | None]
    outcome: Outcome
    setting: int
    # The exact versions behind values such as `latest` or `3.11`. Empty when no lock or probe tells more.
    held: list[str | None] = []
    flaky: bool = False
    finding: int | None = None
    fixes: list[int] = []


class ShownFinding(Struct, frozen=True):
    """The fields of a finding that an answer includes."""

    outcome: Outcome
    signature: str
    when: dict[str, list[str]]
    text: str
    cells: int
    untested: int
    summary: str
    signal: str | None
    frames: list[str]
    note: str | None
    fix: str | None
    link: str | None


class CheckFinding(Struct, frozen=True):
    """A finding, and the three ways in which pasted text can show it."""

    shown: ShownFinding
    frames: list[str]
    error: str | None
    recognize: list[str]


class CheckData(Struct, frozen=True):
    """Everything that is needed to check a configuration against one matrix."""

    name: str
    axes: list[CheckAxis]
    # Only cells that are evidence, and those that cannot be installed.
    cells: list[CheckCell]
    findings: list[CheckFinding]
    excluded: list[dict[str, list[str]]]
    settings: list[CellSetup]
    pins: list[tuple[Component, str]]
