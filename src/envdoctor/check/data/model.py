"""What both judges, the command's and the page's, need to know of a matrix's results."""

from msgspec import Struct

from envdoctor.matrix.model import AxisTarget
from envdoctor.outcome import Outcome
from envdoctor.util.versions import Order


class Component(Struct, frozen=True):
    """Something with a version or a content on a user's machine."""

    kind: str
    name: str
    # "pip:jinja2": its name in `Reading.installed`.
    key: str

    @classmethod
    def of(cls, subject: AxisTarget) -> "Component":
        kind = "python" if (subject.kind, subject.name) == ("conda", "python") else subject.kind
        return cls(kind, subject.name, f"{kind}:{subject.name}")


class CheckValue(Struct, frozen=True):
    name: str
    package: Component | None
    # The characters at which a reading may extend this value: `7.3.0` is `7`, but pip's 2.1.5 is not its 2.1.
    extends_at: str
    recognize: list[str]


class CheckAxis(Struct, frozen=True):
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
    """What a cell held apart from its axes. `pins` are indexes into `Guide.pins`."""

    platform: str
    pins: tuple[int, ...]


class CheckCell(Struct, frozen=True, omit_defaults=True):
    """`values` and `held` go by the position of the axis; the numbers are indexes into the guide's lists."""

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
    name: str
    axes: list[CheckAxis]
    # Only cells that are evidence, and those that cannot be installed.
    cells: list[CheckCell]
    findings: list[CheckFinding]
    excluded: list[dict[str, list[str]]]
    settings: list[CellSetup]
    pins: list[tuple[Component, str]]
