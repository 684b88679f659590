"""Group a run's changes by cause, so that one cause is one event however many cells it affects."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.builds import describe_builds, find_fixed_regressions, list_build_caveats
from envdoctor.report.views.causes import describe_cause
from envdoctor.report.views.wording import describe_configuration, describe_package_changes
from envdoctor.results.model import Change, ChangeKind, Results
from envdoctor.util.text import pluralize

IMPORTANT_KINDS: tuple[ChangeKind, ...] = ("regressed", "fixed", "changed")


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
    groups = defaultdict(list)
    for change in changes:
        groups[change.kind, _cause(change, signatures.get(change.cell))].append(change)
    fixed_again = find_fixed_regressions(changes)
    events = []
    for (kind, cause), group in groups.items():
        packages = list(dict.fromkeys(text for change in group for text in describe_package_changes(change.packages)))
        builds, caveats = [], list(dict.fromkeys(caveat for change in group for caveat in change.caveats))
        if kind in IMPORTANT_KINDS:
            builds, caveats = describe_builds(kind, group), list_build_caveats(group)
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
