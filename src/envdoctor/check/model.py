"""What was read of a user's configuration, and what they are told."""

from typing import Literal

from msgspec import Struct

from envdoctor.check.data.model import ShownFinding
from envdoctor.host.site_packages import PipCommands

NOT_INSTALLED = "not installed"

Verdict = Literal["ok", "broken", "depends", "unknown"]
# The text that was read for each axis, by the axis's position.
Given = dict[int, str]


class UserConfig(Struct, frozen=True):
    values: dict[str, str] = {}
    # By `Package.key`. What is missing here is unknown, which differs from NOT_INSTALLED.
    installed: dict[str, str] = {}
    # The findings that pasted text shows, as indexes, and what kind of trace it held.
    symptoms: list[int] = []
    trace: Literal["stack", "error"] | None = None
    # "linux/amd64", or only "darwin".
    platform: str | None = None
    notes: list[str] = []
    pip: PipCommands = PipCommands()

    def has(self, key: str) -> bool:
        return self.installed.get(key, NOT_INSTALLED) != NOT_INSTALLED


class FixCommand(Struct, frozen=True):
    """`command` is None where no command makes the whole change."""

    change: dict[str, str]
    command: str | None
    text: str


class Neighbour(Struct, frozen=True):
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
