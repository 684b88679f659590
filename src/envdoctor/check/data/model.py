"""The data that `check` and the report's page decide from. The page's scripts use these field names."""

from msgspec import Struct

from envdoctor.analysis.sentences import VERBS
from envdoctor.matrix.model import AxisTarget
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import Finding

NOT_INSTALLED = "not installed"
# Two patterns. Text that has the first must have the second. An empty one is in every text.
Fact = tuple[str, str]
VERBS_WORST_FIRST = [(outcome, VERBS[outcome][0]) for outcome in WORST_FIRST]
# How many fixes are tried and shown, values of one axis are compared and described, and characters are quoted.
LIMITS = {"tried": 50, "fixes": 5, "compared": 20, "described": 4, "failures": 8, "quoted": 120}


class Component(Struct, frozen=True):
    """A package, interpreter, environment variable or setting on a user's machine."""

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
    is_date: bool
    # The values that are versions or dates, oldest first.
    ordered: list[str]
    packages: list[Component]
    # Whether a version is the only thing worth reading for this axis.
    versions: bool
    # The matrix's own patterns. Then the built-in ones, best first: for a whole line, and for a part of a sentence.
    recognize: list[str]
    stated: list[str]
    prose: list[str]
    # What to ask the user for, and what they can paste to give it.
    label: str
    source: str

    def get_package(self, name: str | None) -> Component | None:
        """Return the component that the value with this name sets."""
        for value in self.values:
            if value.name == name:
                return value.package
        return None

    def label_version(self, package: Component, version: str) -> str:
        """Return the version, with the package's name in front if that value belongs to another package."""
        return version if self.get_package(version) in (None, package) else f"{package.name} {version}"


class Pin(Struct, frozen=True):
    """A version in a cell's lock, apart from its axes."""

    package: Component
    version: str
    # A version that starts with this is near enough to count as measured.
    series: str
    # Whether the recipe names it, or it tells the dates of an `as_of` axis apart. Then only `version` counts.
    named: bool
    dated: bool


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
    unconfirmed: bool = False
    # It has several if tests fail in several ways.
    findings: list[int] = []
    fixes: list[int] = []
    # Sentences about its measurements, as indexes into `CheckData.notes`.
    notes: list[int] = []


class FixCommand(Struct, frozen=True):
    """A change that makes the repro pass. `command` is None if no command makes the whole change."""

    change: dict[str, str]
    command: str | None
    text: str


class CheckFinding(Struct, frozen=True):
    """A finding, and the ways in which pasted text can show it."""

    shown: Finding
    stacks: list[list[str]]
    # The library of the frame that crashed, in brackets, if that is known.
    library: str
    # Text shows this failure if it agrees with each fact of one sign. With one of the hints, it may.
    signs: list[list[Fact]]
    hints: list[str]
    # Whether an exception or a crash that has neither is known to be another failure.
    can_rule_out: bool
    # For failed tests: a sentence about the change that makes just these tests pass.
    own_fix: str = ""


class CheckData(Struct, frozen=True):
    """Everything that is needed to check a configuration against one matrix."""

    name: str
    axes: list[CheckAxis]
    # Only cells that are evidence, and those that cannot be installed.
    cells: list[CheckCell]
    findings: list[CheckFinding]
    fixes: list[FixCommand]
    # How to read the Python of pasted text, where it is not an axis.
    python: CheckAxis
    settings: list[CellSetup]
    pins: list[Pin]
    # Where the cells ran, as words.
    platforms: str
    notes: list[str]
    # A sentence about each measurement that differs between cells.
    variations: list[str]

    def list_components(self) -> list[Component]:
        """Return every component that is on an axis or pinned, each once."""
        varied = [package for axis in self.axes for package in axis.packages]
        return list(dict.fromkeys([*varied, *(pin.package for pin in self.pins)]))
