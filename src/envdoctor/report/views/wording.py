"""The symbols and phrases that the page, the terminal, the feed and Markdown share. Colour is never the only sign."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple, TypeVar

from envdoctor.matrix.model import NONE
from envdoctor.outcome import Outcome
from envdoctor.results.model import AxisInfo, CellResult, CulpritChange, PackageChanges, ProvedCause, Results, ValueInfo
from envdoctor.search.chance import describe_few_runs
from envdoctor.util.grouping import group_by
from envdoctor.util.text import pluralize, shorten_commits
from envdoctor.util.versions import sort_key

Tone = Literal["pass", "crash", "fail", "uninstallable", "unknown", "outdated", "hole", "excluded"]
T = TypeVar("T")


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


def matrix_title(results: Results) -> str:
    """Return the matrix's title, or its name if it has none."""
    return results.title or results.name


def describe_configuration(values: Mapping[str, str]) -> str:
    """Return text such as "python 3.12, numpy 2.0"."""
    return ", ".join(f"{axis} {shorten_commits(value)}" for axis, value in values.items()) or "the only configuration"


def describe_fix(change: Mapping[str, str], results: Results) -> str:
    """Return an instruction such as "Change python to 3.12 and numpy to 2.0, and unset TZ"."""
    to_set, to_unset = [], []
    for axis, value in change.items():
        subject = results.axis_info.get(axis, AxisInfo()).values.get(value, ValueInfo()).subject
        if value == NONE and subject and subject.kind in ("env", "machine"):
            to_unset.append(subject.name)
        else:
            to_set.append(f"{axis} to {shorten_commits(value)}")
    changes, names = " and ".join(to_set), " and ".join(to_unset)
    if not to_unset:
        return f"Change {changes}"
    return f"Change {changes}, and unset {names}" if to_set else f"Unset {names}"


def describe_package_changes(packages: PackageChanges) -> list[str]:
    """Return a phrase for each package: version changes first, then packages that were added or removed."""
    changed = []
    added_or_removed = []
    for name, (before, after) in packages.items():
        if before and after:
            changed.append(f"{name} {before} → {after}")
        elif after:
            added_or_removed.append(f"{name} {after} added")
        else:
            added_or_removed.append(f"{name} {before} removed")
    return list(map(shorten_commits, changed + added_or_removed))


def format_time(timestamp: str) -> str:
    """Return a stored timestamp as text such as "2026-01-31 02:00 UTC"."""
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def web_link(url: str | None) -> str | None:
    """Return the URL if it is http or https, and otherwise None. Results may be untrusted."""
    return url if url and re.fullmatch(r"(?i:https?)://[^\s/]\S*", url) and url.isprintable() else None


def describe_cause(cause: ProvedCause) -> str:
    """Return a cause's changes, each with the release in which it broke."""
    sentences = [f"{describe_step(change)}. {describe_releases(change)}".strip() for change in cause.changes]
    return " Together with: ".join(sentences) + (
        f" This {describe_few_runs(cause.few_runs)}." if cause.few_runs else ""
    )


def describe_step(change: CulpritChange) -> str:
    """Return a phrase such as "werkzeug 2.3.4 → 3.0.3"."""
    name = "Python" if change.kind == "python" else change.name
    if change.kind == "env":
        good, bad = ("not set" if value is None else f'"{value}"' for value in (change.good, change.bad))
        return f"{name} {good} → {bad}"
    if change.kind == "file":
        state = "is new" if change.good is None else "is missing" if change.bad is None else "differs"
        return f"The file {name} {state}"
    if change.kind == "install":
        good = f" (on the good side, {change.good})" if change.good else ""
        return f"{name} is installed differently: {change.bad or 'it is as published'}{good}"
    if change.kind in ("library", "program"):
        name = f"The {change.kind} {name}"
        if change.good and change.bad:
            return f"{name} differs: {change.good} → {change.bad}"
    if change.kind in ("apt", "conda"):
        name = f"{name} ({change.kind})"
    if change.bad is None:
        return f"{name} is missing (the good side has {change.good})"
    if change.good is None:
        return f"{name} is added ({change.bad})"
    return f"{name} {change.good} → {change.bad}"


def describe_releases(change: CulpritChange) -> str:
    """Return a sentence about the first bad release, if there is one."""
    if not change.first_bad:
        return ""
    count = len(change.untested or ()) + len(change.yanked or ())
    good, bad = sort_key(change.last_good or "", "version"), sort_key(change.first_bad, "version")
    how = " with another error" if change.error_changes else ""
    if count:
        untested = pluralize(count, "release" if change.untested else "yanked release")
        text = f"{change.last_good} works and {change.first_bad} fails{how}; not tested: {untested} between them."
    elif good is not None and bad is not None and bad < good:
        text = f"{change.last_good} works; {change.first_bad}, the release before, fails{how}."
    else:
        text = f"It broke in {change.first_bad}{how}; {change.last_good}, the release before, works."
    if change.error_changes:
        text += " The error changes to this one between {} and {}.".format(*change.error_changes)
    return text


def take_turns(items: Iterable[T], kind: Callable[[T], Hashable]) -> list[T]:
    """Return the first item of each kind, then the second of each, and so on, so that a cut list has every kind."""
    turns = [pair for group in group_by(items, kind).values() for pair in enumerate(group)]
    return [item for _, item in sorted(turns, key=lambda pair: pair[0])]


def shorten_apart(texts: Iterable[str], limit: int) -> dict[str, str]:
    """Return a label for each text, of about `limit` characters. Texts that differ get labels that differ."""
    whole = {text: shorten_commits(text) for text in texts}
    long = [text for text in whole.values() if len(text) > limit]
    shared = len(os.path.commonprefix(long))  # noqa: RUF071 - these are not paths
    # Keep the start, or else the end, or else the place where they begin to differ.
    for start in (0, 1 - limit, max(shared - 2, 0)):
        labels = {text: _cut(each, start, limit) for text, each in whole.items()}
        if len(set(labels.values())) == len(labels):
            return labels
    return whole


def _cut(text: str, start: int, limit: int) -> str:
    if len(text) <= limit:
        return text
    # The end of "2.0.dev20260101" reads better without the "v".
    rest = re.sub(r"^[a-z]+[-_.]?(?=\d)", "", text[start:]) if start < 0 else text[start:]
    return ("…" if start else "") + (rest if len(rest) < limit else f"{rest[: limit - 1]}…")
