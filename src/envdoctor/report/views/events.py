"""Group a run's changes by cause, so that one cause is one event however many cells it affects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args
from urllib.parse import unquote

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import describe_configuration, describe_package_changes
from envdoctor.results.model import Change, ChangeKind, Results
from envdoctor.util.text import pluralize
from envdoctor.util.versions import sort_values

IMPORTANT_KINDS: tuple[ChangeKind, ...] = ("regressed", "fixed", "changed")
_HEADINGS: dict[ChangeKind, str] = {
    "regressed": "Regressed",
    "fixed": "Fixed",
    "changed": "Changed",
    "new": "New",
    "retired": "Retired",
    "flaky": "Flaky",
}
_BUILD_LABELS: dict[ChangeKind, tuple[str, str]] = {
    "regressed": ("Last good", "First bad"),
    "fixed": ("Last bad", "First good"),
}
_MAX_PACKAGES_PER_BUILD = 2


class Event(Struct, frozen=True):
    """Changes with one cause. `builds` has (label, versions) for before and after, if all cells agree on them."""

    kind: ChangeKind
    cause: str
    summary: str
    changes: list[Change]
    packages: list[str]
    builds: list[tuple[str, str]]

    @property
    def heading(self) -> str:
        """Return the kind of change as a heading."""
        return _HEADINGS[self.kind]

    @property
    def subject(self) -> str:
        """Describe the changed cells: the only one, or their number and the values that they share."""
        first = self.changes[0].values
        if len(self.changes) == 1:
            return describe_configuration(first)
        shared = {}
        for axis, value in first.items():
            if all(change.values.get(axis) == value for change in self.changes):
                shared[axis] = value
        count = pluralize(len(self.changes), "configuration")
        return f"{count} with {describe_configuration(shared)}" if shared else count

    @property
    def configurations(self) -> list[str]:
        """Return a description of each changed cell."""
        return [describe_configuration(change.values) for change in self.changes]


def build_latest_events(results: Results) -> list[Event]:
    """Return the events of the latest run."""
    return group_changes(results.changes, {cell.id: cell.signature for cell in results.cells})


def group_changes(changes: Sequence[Change], signatures: Mapping[str, str | None]) -> list[Event]:
    """Group one run's changes into events. No other run is used, so deleting old runs never changes the groups."""
    groups = defaultdict(list)
    for change in changes:
        groups[change.kind, _cause(change, signatures.get(change.cell))].append(change)
    events = []
    for (kind, cause), group in groups.items():
        packages = []
        for change in group:
            packages += describe_package_changes(change.packages)
        builds = _describe_builds(kind, group) if kind in IMPORTANT_KINDS else []
        events.append(Event(kind, cause, _summary(group[0]), group, list(dict.fromkeys(packages)), builds))
    return sorted(events, key=lambda event: get_args(ChangeKind).index(event.kind))


def _cause(change: Change, signature: str | None) -> str:
    if change.kind == "retired":
        return ""
    return f"{change.after} {signature or change.summary}"


def _summary(change: Change) -> str:
    if change.kind == "retired":
        return ""
    if change.kind == "fixed":
        return f"was: {change.summary}" if change.summary else ""
    if change.after is Outcome.PASS:
        return "passes"
    return change.summary or change.after or ""


def _describe_builds(kind: ChangeKind, group: list[Change]) -> list[tuple[str, str]]:
    """Return the versions before and after the change, with labels, or [] if the cells do not agree on them."""
    per_cell = [_find_version_changes(change) for change in group]
    names = per_cell[0].keys()
    if not names or any(versions.keys() != names for versions in per_cell):
        return []
    all_discovered = all(change.before_cell for change in group)
    before = []
    after = []
    for name in names:
        new = {versions[name][1] for versions in per_cell}
        old = {versions[name][0] for versions in per_cell} - new
        # If several nightlies appeared between two runs, the oldest is the first that shows the change.
        oldest_first = sort_values(new, "version") if all_discovered and len(new) > 1 else list(new)[:1]
        if len(old) != 1 or len(oldest_first) < len(new):
            return []
        before.append(f"{name} {old.pop()}")
        after.append(f"{name} {oldest_first[0]}")
    before_label, after_label = _BUILD_LABELS.get(kind, ("Before", "After"))
    return [(before_label, ", ".join(before)), (after_label, ", ".join(after))]


def _find_version_changes(change: Change) -> dict[str, tuple[str, str]]:
    """Return (old, new) by name: for the discovered values that changed, or else for a few changed packages."""
    versions = {}
    if change.before_cell:
        for part in change.before_cell.split(","):
            quoted_axis, _, quoted_value = part.partition("=")
            axis, old = unquote(quoted_axis), unquote(quoted_value)
            new = change.values.get(axis, old)
            if new != old:
                versions[axis] = (old, new)
    elif len(change.packages) <= _MAX_PACKAGES_PER_BUILD:
        for name, (before, after) in change.packages.items():
            versions[name] = (before or "absent", after or "absent")
    return versions
