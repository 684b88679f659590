"""The data that `check` and the page decide from, and the answer. The page's scripts use these field names."""

from typing import Literal

from msgspec import Struct

from envdoctor.analysis.sentences import VERBS
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import Finding

Verdict = Literal["ok", "broken", "depends", "unknown"]
# The text that was read for each axis, by the axis's position.
AxisValues = dict[int, str]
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
    def of(cls, kind: str, name: str) -> "Component":
        """Return a component with its key. Conda's `python` package counts as the interpreter."""
        kind = "python" if (kind, name) == ("conda", "python") else kind
        return cls(kind, name, f"{kind}:{name}")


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
        return next((value.package for value in self.values if value.name == name), None)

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

    def __hash__(self) -> int:
        return hash((self.command, self.text))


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


class UserConfig(Struct, frozen=True):
    """What was read from the user's machine or pasted text. `values` maps an axis's name to what was read for it."""

    values: dict[str, str] = {}
    # Versions by `Component.key`. What is missing here is unknown, which differs from NOT_INSTALLED.
    installed: dict[str, str] = {}
    # Whether the user only chose values, so that nothing is asked about their other packages.
    is_chosen: bool = False
    # The axes whose value comes from a sentence, or from a pin that may not apply.
    guessed: list[str] = []
    # The values of each axis for which the text gives several.
    rivals: dict[str, list[str]] = {}
    # The indexes of the findings that the pasted text matches, best first, and of those that it may be.
    symptoms: list[int] = []
    resembles: list[int] = []
    # What the text shows of a failure: a "stack", a "crash" or an "error".
    trace: str = "error"
    # The failure that was read, if it is known to be none of the findings.
    other_failure: str = ""
    # The first line that is neither a part of a listing nor a value.
    unread: str = ""
    # "linux/amd64", or only "darwin".
    platform: str | None = None
    notes: list[str] = []

    def has(self, key: str) -> bool:
        """Return whether the component with this key is known to be installed."""
        return self.installed.get(key, NOT_INSTALLED) != NOT_INSTALLED


class Neighbour(Struct, frozen=True):
    """A measured value just below or above the user's value, which was not measured."""

    axis: str
    value: str
    text: str
    note: str | None


class CheckAnswer(Struct, frozen=True, kw_only=True):
    """What `check --json` prints. `text` is the sentences to show, the verdict first."""

    matrix: str = ""
    verdict: Verdict = "unknown"
    values: dict[str, str] = {}
    cell: str | None = None
    finding: Finding | None = None
    fixes: list[FixCommand] = []
    neighbours: list[Neighbour] = []
    text: list[str]
    # Whether the pasted error or stack is that of `finding`.
    matched: bool = False
    # The passing cell from whose lock the user's packages differ.
    differs_from: str | None = None
    # The command that proves what this answer leaves open.
    diagnose: str | None = None
