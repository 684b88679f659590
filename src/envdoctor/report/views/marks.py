"""How one cell reads at a glance: a glyph and a word, never a colour alone."""

from typing import Literal, NamedTuple

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult

Tone = Literal["pass", "crash", "fail", "uninstallable", "unknown", "outdated", "hole", "excluded"]


class Mark(NamedTuple):
    tone: Tone
    glyph: str
    word: str


class Flag(NamedTuple):
    name: str
    glyph: str
    meaning: str


NOT_MEASURED = Mark("hole", "·", "not measured")
PENDING = Mark("hole", "…", "pending")
EXCLUDED = Mark("excluded", "–", "excluded")
OUTDATED = Mark("outdated", "↻", "outdated")

_MARKS = {
    Outcome.PASS: Mark("pass", "✓", "pass"),
    Outcome.FAIL: Mark("fail", "✕", "fail"),
    Outcome.CRASH: Mark("crash", "✕", "crash"),
    Outcome.TIMEOUT: Mark("fail", "✕", "timeout"),
    Outcome.OOM: Mark("crash", "✕", "oom"),
    Outcome.BUILD_FAILED: Mark("fail", "✕", "build-failed"),
    Outcome.UNINSTALLABLE: Mark("uninstallable", "∅", "uninstallable"),
    Outcome.UNAVAILABLE: Mark("unknown", "?", "unavailable"),
    Outcome.ERROR: Mark("unknown", "?", "error"),
}

MEANINGS: dict[Tone, str] = {
    "pass": "the repro ran and was healthy",
    "crash": "a process was killed",
    "fail": "the repro went wrong, with no crash",
    "uninstallable": "this environment cannot be made",
    "unknown": "nothing was learned; not an incompatibility",
    "outdated": "the recipe has changed since",
    "hole": "no result",
    "excluded": "left out by the matrix",
}

UNEXPECTED = Flag("unexpected", "!", "not what the matrix expects")
FLAKY = Flag("flaky", "~", "its attempts differed")
EARLIER = Flag("earlier result", "*", "the latest try learned nothing")


def outcome_mark(outcome: Outcome, signal: str | None = None) -> Mark:
    mark = _MARKS[outcome]
    return mark._replace(word=signal) if signal and outcome is Outcome.CRASH else mark


def mark_of(cell: CellResult) -> Mark:
    return OUTDATED if cell.outdated else outcome_mark(cell.outcome, cell.signal)


def is_unexpected(cell: CellResult) -> bool:
    return not cell.expected and cell.outcome.measured and not cell.outdated


def flags_of(cell: CellResult) -> list[Flag]:
    raised = ((UNEXPECTED, is_unexpected(cell)), (FLAKY, cell.flaky), (EARLIER, cell.lapse))
    return [flag for flag, holds in raised if holds]
