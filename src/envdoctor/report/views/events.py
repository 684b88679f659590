"""Group a run's changes by cause, so that one cause is one event however many cells it affects."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec import Struct

from envdoctor.history.predecessors import find_new_builds, find_other_packages
from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import describe_cause, describe_configuration, describe_package_changes
from envdoctor.results.model import Change, ChangeKind, Results
from envdoctor.util.grouping import group_by
from envdoctor.util.text import join_limited, pluralize
from envdoctor.util.versions import extends_version, sort_values

IMPORTANT_KINDS: tuple[ChangeKind, ...] = ("regressed", "fixed", "changed")
_LABELS: dict[ChangeKind, tuple[str, str]] = {
    "regressed": ("Last good", "First bad"),
    "fixed": ("Last bad", "First good"),
}
_MAX_PACKAGES_PER_BUILD = 2
_MAX_BUILDS = 4
_MAX_CAVEATS = 5
# No version is expected between 1.0.dev4 and 1.0.dev5, or between 1.2.3 and 1.2.4. There may be one after 1.2.
_LAST_NUMBER = re.compile(r"(.*dev|\d+\.\d+\.)(\d{1,20})")

# The old and the new version, by the name of an axis or a package.
_Step = dict[str, tuple[str, str]]


class Event(Struct, frozen=True):
    """Changes with one cause.

    `builds` has (label, versions) for before and after, and `caveats` says what they do not prove.
    `is_over` marks a regression that a later build in the same run fixed.
    """

    kind: ChangeKind
    cause: str
    summary: str
    changes: list[Change]
    packages: list[str]
    builds: list[tuple[str, str]]
    caveats: list[str]
    is_over: bool

    @property
    def heading(self) -> str:
        """Return the kind of change as a heading."""
        return self.kind.capitalize()

    @property
    def subject(self) -> str:
        """Describe the changed cells: the only one, or their number and the values that they share."""
        first = self.changes[0].values
        if len(self.changes) == 1:
            return describe_configuration(first)
        shared = {axis: first[axis] for axis in first if len({c.values.get(axis) for c in self.changes}) == 1}
        count = pluralize(len(self.changes), "configuration")
        return f"{count} with {describe_configuration(shared)}" if shared else count

    @property
    def proved_causes(self) -> list[str]:
        """Return a sentence for each cause that --diagnose proved. It may have tried only some of the cells."""
        counts = Counter(describe_cause(cause) for change in self.changes for cause in change.causes)
        sentences = []
        for text, count in counts.items():
            extent = f" Proved for {count:,} of these {len(self.changes):,}." if count < len(self.changes) else ""
            sentences.append(f"Cause: {text}{extent}")
        return sentences

    @property
    def culprits(self) -> list[str]:
        """Return the names of the packages in the proved causes."""
        causes = [cause for change in self.changes for cause in change.causes]
        return list(dict.fromkeys(culprit.name for cause in causes for culprit in cause.changes))

    @property
    def configurations(self) -> list[str]:
        """Return a description of each changed cell."""
        return [describe_configuration(change.values) for change in self.changes]


def build_latest_events(results: Results) -> list[Event]:
    """Return the events of the latest run."""
    return group_changes(results.changes, {cell.id: cell.signature for cell in results.cells})


def group_changes(changes: Sequence[Change], signatures: Mapping[str, str | None]) -> list[Event]:
    """Group one run's changes into events. No other run is used, so deleting old runs never changes the groups."""
    groups = group_by(changes, lambda change: (change.kind, _cause(change, signatures.get(change.cell))))
    fixed_again = find_fixed_regressions(changes)
    events = []
    for (kind, cause), group in groups.items():
        packages = list(dict.fromkeys(text for change in group for text in describe_package_changes(change.packages)))
        builds, caveats = [], list(dict.fromkeys(caveat for change in group for caveat in change.caveats))
        if kind in IMPORTANT_KINDS:
            builds, caveats = _describe_builds(kind, group), _list_build_caveats(group)
        is_over = all(change.cell in fixed_again for change in group)
        events.append(Event(kind, cause, _summary(group[0]), group, packages, builds, caveats, is_over))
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


def _describe_builds(kind: ChangeKind, changes: Sequence[Change]) -> list[tuple[str, str]]:
    """Return (label, versions) for before and after. Series that changed together, such as a release and a nightly,
    are listed in the same order in both.
    """
    before, after = [], []
    for step in _list_steps(changes):
        before.append(", ".join(f"{name} {old}" for name, (old, _) in step.items()))
        after.append(", ".join(f"{name} {new}" for name, (_, new) in step.items()))
    if not before:
        return []
    before_label, after_label = _LABELS.get(kind, ("Before", "After"))
    return [(before_label, "; ".join(before)), (after_label, "; ".join(after))]


def _list_build_caveats(changes: Sequence[Change]) -> list[str]:
    """Return sentences on what was not measured, and on what else changed, unless a cause is proved."""
    caveats = [caveat for change in changes for caveat in change.caveats]
    open_changes = [] if any(change.causes for change in changes) else changes
    others = {name: pair for change in open_changes for name, pair in find_other_packages(change).items()}
    for step in _list_steps(open_changes):
        for name, (old, new) in step.items():
            if _may_have_versions_between(old, new):
                caveats.append(f"Not measured for this comparison: any {name} between {old} and {new}.")
        if len(step) > 1:
            caveats.append(f"{' and '.join(step)} changed together, so either may be the cause.")
    if others:
        packages = join_limited(describe_package_changes(others), 3)
        caveats.insert(0, f"Other packages changed too, and may be the cause: {packages}.")
    return list(dict.fromkeys(caveats))[:_MAX_CAVEATS]


def find_fixed_regressions(changes: Sequence[Change]) -> set[str]:
    """Return the ids of the regressed cells for which a later build in the same run is fixed."""
    fixes = defaultdict(list)
    for change in changes:
        if change.kind == "fixed":
            for axis in find_new_builds(change):
                fixes[axis, frozenset((change.values | {axis: ""}).items())].append(change.values[axis])
    fixed = set()
    for change in changes:
        for axis, value in change.values.items() if change.kind == "regressed" and fixes else ():
            versions = fixes.get((axis, frozenset((change.values | {axis: ""}).items())))
            if versions and sort_values([*versions, value], "version")[-1:] != [value]:
                fixed.add(change.cell)
    return fixed


def _list_steps(changes: Sequence[Change]) -> list[_Step]:
    """Return each different step from an old to a new build, or [] if there are too many to be of use."""
    steps: list[_Step] = []
    for change in [change for change in changes if change.causes] or changes:
        step = find_new_builds(change)
        if not change.before_cell and len(change.packages) <= _MAX_PACKAGES_PER_BUILD:
            step = {name: (old or "absent", new or "absent") for name, (old, new) in change.packages.items()}
        if change.causes:
            step = _select_proved_builds(step, change)
        if step and step not in steps:
            steps.append(step)
        if len(steps) > _MAX_BUILDS:
            return []
    return steps


def _select_proved_builds(step: _Step, change: Change) -> _Step:
    """Return the builds that are a proved cause, unless the diagnosis found an earlier first bad version."""
    versions = [each.first_bad or each.bad or "" for cause in change.causes for each in cause.changes]
    return {name: pair for name, pair in step.items() if any(extends_version(each, pair[1]) for each in versions)}


def _may_have_versions_between(old: str, new: str) -> bool:
    if sort_values([new, old], "version") != [old, new]:
        return False
    before, after = _LAST_NUMBER.fullmatch(old), _LAST_NUMBER.fullmatch(new)
    return not (before and after and before[1] == after[1] and int(after[2]) - int(before[2]) == 1)
