"""Phrases that the page, the terminal, the feed and Markdown share, and ways to shorten them that keep what differs."""

import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from envdoctor.matrix.model import NONE
from envdoctor.results.model import AxisInfo, CulpritChange, PackageChanges, ProvedCause, Results, ValueInfo
from envdoctor.search.chance import describe_few_runs
from envdoctor.util.grouping import group_by
from envdoctor.util.text import pluralize, shorten_commits
from envdoctor.util.versions import sort_key

T = TypeVar("T")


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
