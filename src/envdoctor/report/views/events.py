"""A run's changes, grouped by cause: one event however many cells it reached."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args
from urllib.parse import unquote

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import configuration, distinct, package_moves
from envdoctor.results.model import Change, ChangeKind, Results
from envdoctor.util.text import pluralize
from envdoctor.util.versions import sort_values

NEWS: tuple[ChangeKind, ...] = ("regressed", "fixed", "changed")
_HEADINGS: dict[ChangeKind, str] = {
    "regressed": "Regressed",
    "fixed": "Fixed",
    "changed": "Changed",
    "new": "New",
    "retired": "Retired",
    "flaky": "Flaky",
}
_SIDES: dict[ChangeKind, tuple[str, str]] = {
    "regressed": ("Last good", "First bad"),
    "fixed": ("Last bad", "First good"),
}
_MAX_PACKAGES_THAT_NAME_A_BUILD = 2


class Event(Struct, frozen=True):
    """`builds` names the two sides of the change, as (label, build), where all its cells agree on them."""

    kind: ChangeKind
    cause: str
    summary: str
    changes: list[Change]
    packages: list[str]
    builds: list[tuple[str, str]]

    @property
    def heading(self) -> str:
        return _HEADINGS[self.kind]

    @property
    def subject(self) -> str:
        if len(self.changes) == 1:
            return configuration(self.changes[0].values)
        first, *rest = (change.values for change in self.changes)
        shared = {axis: value for axis, value in first.items() if all(other.get(axis) == value for other in rest)}
        return pluralize(len(self.changes), "configuration") + (f" with {configuration(shared)}" if shared else "")

    @property
    def configurations(self) -> list[str]:
        return [configuration(change.values) for change in self.changes]


def latest_events(results: Results) -> list[Event]:
    return events_of(results.changes, {cell.id: cell.signature for cell in results.cells})


def events_of(changes: Sequence[Change], signatures: Mapping[str, str | None]) -> list[Event]:
    """Rests on one run's file alone, so that pruning older runs never regroups it."""
    groups = defaultdict(list)
    for change in changes:
        groups[change.kind, _cause(change, signatures.get(change.cell))].append(change)
    events = [
        Event(
            kind=kind,
            cause=cause,
            summary=_summary(group[0]),
            changes=group,
            packages=distinct(move for change in group for move in package_moves(change.packages)),
            builds=_builds(kind, group) if kind in NEWS else [],
        )
        for (kind, cause), group in groups.items()
    ]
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
    return "passes" if change.after is Outcome.PASS else change.summary or change.after or ""


def _builds(kind: ChangeKind, group: list[Change]) -> list[tuple[str, str]]:
    moves = [_moves(change) for change in group]
    if not moves[0] or any(move.keys() != moves[0].keys() for move in moves):
        return []
    sides = []
    for name in moves[0]:
        befores, afters = ({move[name][side] for move in moves} for side in (0, 1))
        # Several nightlies may appear between two runs, and then the oldest is the first to show the change.
        ordered = sort_values(afters, "version") if all(change.before_cell for change in group) else []
        if len(befores - afters) != 1 or (len(afters) > 1 and len(ordered) < len(afters)):
            return []
        sides.append((f"{name} {(befores - afters).pop()}", f"{name} {(ordered or list(afters))[0]}"))
    return list(zip(_SIDES.get(kind, ("Before", "After")), map(", ".join, zip(*sides, strict=True)), strict=True))


def _moves(change: Change) -> dict[str, tuple[str, str]]:
    """A discovered value and its predecessor, or else the few packages that moved under one cell."""
    if change.before_cell:
        parts = (part.partition("=") for part in change.before_cell.split(","))
        earlier = {unquote(axis): unquote(value) for axis, _, value in parts}
        return {axis: (old, new) for axis, old in earlier.items() if (new := change.values.get(axis, old)) != old}
    if len(change.packages) > _MAX_PACKAGES_THAT_NAME_A_BUILD:
        return {}
    return {name: (old or "absent", new or "absent") for name, (old, new) in change.packages.items()}
