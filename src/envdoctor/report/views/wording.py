"""Phrases that the page, the terminal, the feed and Markdown share."""

import re
from collections.abc import Mapping

from envdoctor.matrix.model import NONE
from envdoctor.results.model import AxisInfo, PackageChanges, Results, ValueInfo
from envdoctor.util.text import shorten_commits


def matrix_title(results: Results) -> str:
    """Return the matrix's title, or its name if it has none."""
    return results.title or results.name


def describe_configuration(values: Mapping[str, str]) -> str:
    """Return text such as "python 3.12, numpy 2.0"."""
    return ", ".join(f"{axis} {shorten_commits(value)}" for axis, value in values.items()) or "the only configuration"


def describe_change(change: Mapping[str, str]) -> str:
    """Return text such as "python to 3.12 and numpy to 2.0"."""
    return " and ".join(f"{axis} to {shorten_commits(value)}" for axis, value in change.items())


def describe_fix(change: Mapping[str, str], results: Results) -> str:
    """Return an instruction such as "Change python to 3.12 and numpy to 2.0, and unset TZ"."""
    to_set, to_unset = {}, []
    for axis, value in change.items():
        subject = results.axis_info.get(axis, AxisInfo()).values.get(value, ValueInfo()).subject
        if value == NONE and subject and subject.kind in ("env", "machine"):
            to_unset.append(subject.name)
        else:
            to_set[axis] = value
    if not to_unset:
        return f"Change {describe_change(to_set)}"
    names = " and ".join(to_unset)
    return f"Change {describe_change(to_set)}, and unset {names}" if to_set else f"Unset {names}"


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
