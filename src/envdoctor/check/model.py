"""The user's configuration, and the answer that `check` gives about it."""

from typing import Literal

from msgspec import Struct

from envdoctor.check.data.model import NOT_INSTALLED, FixCommand
from envdoctor.results.model import Finding

Verdict = Literal["ok", "broken", "depends", "unknown"]
# The text that was read for each axis, by the axis's position.
AxisValues = dict[int, str]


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
