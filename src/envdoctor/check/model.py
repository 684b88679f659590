"""The user's configuration, and the answer that `check` gives about it."""

from typing import Literal

from msgspec import Struct, field

from envdoctor.check.data.model import ShownFinding
from envdoctor.util.package_syntax import FIX_COMMANDS, CommandWords

NOT_INSTALLED = "not installed"

Verdict = Literal["ok", "broken", "depends", "unknown"]
# The text that was read for each axis, by the axis's position.
AxisValues = dict[int, str]


class UserConfig(Struct, frozen=True):
    """What was read from the user's machine or pasted text. `values` maps an axis's name to what was read for it."""

    values: dict[str, str] = {}
    # Versions by `Component.key`. What is missing here is unknown, which differs from NOT_INSTALLED.
    installed: dict[str, str] = {}
    # The indexes of the findings that the pasted text matches, and the kind of trace that it contains.
    symptoms: list[int] = []
    trace: Literal["stack", "error"] | None = None
    # "linux/amd64", or only "darwin".
    platform: str | None = None
    notes: list[str] = []
    # The commands that change the environment that was read, by kind of package.
    commands: dict[str, CommandWords] = field(default_factory=FIX_COMMANDS.copy)

    def has(self, key: str) -> bool:
        """Return whether the component with this key is known to be installed."""
        return self.installed.get(key, NOT_INSTALLED) != NOT_INSTALLED


class FixCommand(Struct, frozen=True):
    """A change that makes the repro pass. `command` is None if no command makes the whole change."""

    change: dict[str, str]
    command: str | None
    text: str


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
    finding: ShownFinding | None = None
    fixes: list[FixCommand] = []
    neighbours: list[Neighbour] = []
    text: list[str]
