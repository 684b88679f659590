"""The symbol and word that show a cell's state. Colour is never the only sign."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.util.grouping import group_by

Tone = Literal["pass", "crash", "fail", "uninstallable", "unknown", "outdated", "hole", "excluded"]


class Mark(NamedTuple):
    """How a state is shown. `tone` selects the colour, and `glyph` is the symbol."""

    tone: Tone
    glyph: str
    word: str


class Flag(NamedTuple):
    """An extra symbol after a cell's mark."""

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

# By a mark's word, or else by its tone.
_MEANINGS = {
    "pass": "the repro ran and passed",
    "crash": "a process was killed",
    "fail": "the repro failed without a crash",
    "timeout": "the repro did not end in time",
    "build-failed": "the build failed, so the repro did not run",
    "uninstallable": "this environment cannot be installed",
    "unknown": "could not be tested; it may or may not work",
    "outdated": "the recipe changed after this was measured",
    "hole": "no result",
    "excluded": "left out by the matrix",
}

UNEXPECTED = Flag("unexpected", "!", "not what the matrix expects")
FLAKY = Flag("flaky", "~", "its attempts had different results")
EARLIER = Flag("earlier result", "*", "the latest run gave no result")


def outcome_mark(outcome: Outcome, signal: str | None = None) -> Mark:
    """Return the mark for an outcome. A crash is shown as its signal, if that is known."""
    mark = _MARKS[outcome]
    return mark._replace(word=signal) if signal and outcome is Outcome.CRASH else mark


def explain_marks(marks: Iterable[Mark]) -> list[tuple[Mark, str]]:
    """Return a legend. Marks with the same meaning become one mark, which lists their words."""
    groups = group_by(dict.fromkeys(marks), lambda mark: mark.word if mark.word in _MEANINGS else mark.tone)
    legend = []
    for key, meaning in _MEANINGS.items():
        if group := groups.get(key):
            legend.append((group[0]._replace(word=", ".join(mark.word for mark in group)), meaning))
    return legend


def cell_mark(cell: CellResult) -> Mark:
    """Return the mark for a cell."""
    return OUTDATED if cell.outdated else outcome_mark(cell.outcome, cell.signal)


def is_unexpected(cell: CellResult) -> bool:
    """Return whether the cell has a current result that the matrix does not expect."""
    return not cell.expected and cell.outcome.measured and not cell.outdated


def is_failing(cell: CellResult) -> bool:
    """Return whether the cell's current result is a failure, or it unexpectedly cannot be installed."""
    if cell.outcome is Outcome.UNINSTALLABLE:
        return is_unexpected(cell)
    return cell.outcome.failure and not cell.outdated


def cell_flags(cell: CellResult) -> list[Flag]:
    """Return the flags that apply to a cell."""
    applies = {UNEXPECTED: is_unexpected(cell), FLAKY: cell.flaky, EARLIER: cell.lapse}
    return [flag for flag in applies if applies[flag]]


def used_flags(cells: Iterable[CellResult]) -> list[Flag]:
    """Return each flag that any of the cells has, for a legend."""
    return list(dict.fromkeys(flag for cell in cells for flag in cell_flags(cell)))
