"""Summarize the stored runs of a matrix. Changes with one cause are one event, however many cells they affect."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.history.cell_history import history_key
from envdoctor.history.predecessors import find_new_builds, find_other_packages
from envdoctor.history.stored_runs import (
    HISTORY_FILE,
    GoodBuild,
    RunSummary,
    StoredCell,
    StoredRun,
    name_good_builds,
    read_stored_runs,
    update_good_builds,
)
from envdoctor.matrix.model import find_shared_values
from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import describe_cause, describe_configuration, describe_package_changes
from envdoctor.results.model import CellResult, Change, ChangeKind, Results, Timestamp
from envdoctor.util.fs import read_json
from envdoctor.util.text import join_limited, pluralize
from envdoctor.util.versions import extends_version, sort_values

_MAX_EVENTS = 100
_MAX_SPANS = 60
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
    """Changes with one cause. `is_over` marks a regression that a later build in the same run fixed."""

    kind: ChangeKind
    cause: str
    changes: list[Change]
    is_over: bool
    # In a history: the name and time of the run that first reported it, and its first cell in that run.
    run: str = ""
    at: Timestamp = ""
    first_cell: str = ""

    @property
    def subject(self) -> str:
        """Describe the changed cells: the only one, or their number and the values that they share."""
        shared = find_shared_values([change.values for change in self.changes])
        if len(self.changes) == 1:
            return describe_configuration(shared)
        count = pluralize(len(self.changes), "configuration")
        return f"{count} with {describe_configuration(shared)}" if shared else count

    @property
    def summary(self) -> str:
        """Return the error that the cells now have, or had before a fix."""
        change = self.changes[0]
        if self.kind == "retired":
            return ""
        if self.kind == "fixed":
            return change.summary and f"was: {change.summary}"
        return "passes" if change.after is Outcome.PASS else change.summary or change.after or ""

    @property
    def packages(self) -> list[str]:
        """Return a phrase for each package that changed."""
        return list(dict.fromkeys(text for each in self.changes for text in describe_package_changes(each.packages)))

    @property
    def builds(self) -> list[tuple[str, str]]:
        """Return (label, versions) for before and after. Series that changed together have one order in both."""
        steps = _list_steps(self.changes) if self.kind in IMPORTANT_KINDS else []
        before = [", ".join(f"{name} {old}" for name, (old, _) in step.items()) for step in steps]
        after = [", ".join(f"{name} {new}" for name, (_, new) in step.items()) for step in steps]
        before_label, after_label = _LABELS.get(self.kind, ("Before", "After"))
        return [(before_label, "; ".join(before)), (after_label, "; ".join(after))] if steps else []

    @property
    def caveats(self) -> list[str]:
        """Return sentences on what was not measured, and on what else changed, unless a cause is proved."""
        caveats = [caveat for change in self.changes for caveat in change.caveats]
        if self.kind not in IMPORTANT_KINDS:
            return list(dict.fromkeys(caveats))
        open_changes = [] if any(change.causes for change in self.changes) else self.changes
        for step in _list_steps(open_changes):
            for name, (old, new) in step.items():
                if _may_have_versions_between(old, new):
                    caveats.append(f"Not measured for this comparison: any {name} between {old} and {new}.")
            if len(step) > 1:
                caveats.append(f"{' and '.join(step)} changed together, so either may be the cause.")
        if others := {name: pair for change in open_changes for name, pair in find_other_packages(change).items()}:
            packages = join_limited(describe_package_changes(others), 3)
            caveats.insert(0, f"Other packages changed too, and may be the cause: {packages}.")
        return list(dict.fromkeys(caveats))[:_MAX_CAVEATS]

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


def build_events(changes: Sequence[Change], cells: Iterable[CellResult | StoredCell]) -> list[Event]:
    """Group one run's changes into events. No other run is used, so deleting old runs never changes the groups."""
    signatures = {cell.id: cell.signature for cell in cells}
    groups = defaultdict(list)
    for change in sorted(changes, key=lambda change: get_args(ChangeKind).index(change.kind)):
        cause = "" if change.kind == "retired" else f"{change.after} {signatures.get(change.cell) or change.summary}"
        groups[change.kind, cause].append(change)
    fixed_again = find_fixed_regressions(changes)
    return [Event(*key, group, all(each.cell in fixed_again for each in group)) for key, group in groups.items()]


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


class Span(Struct, gc=False):
    """Consecutive measurements of one cell with the same result."""

    outcome: Outcome
    signal: str | None
    signature: str | None
    flaky: bool
    first: Timestamp
    last: Timestamp
    runs: int = 1


class History(Struct, frozen=True):
    """The latest `events`, newest first, and each cell's latest `spans`, oldest first."""

    runs: int
    events: list[Event]
    spans: dict[str, list[Span]]
    good_builds: list[tuple[str, GoodBuild | None]]


def read_history(folder: Path, results: Results) -> History:
    """Build the history from the runs in `folder` and the latest results."""
    spans: dict[str, list[Span]] = {cell.id: [] for cell in results.cells}
    spans_by_key = {history_key(name): cell_spans for name, cell_spans in spans.items()}
    summary = read_json(folder / HISTORY_FILE, RunSummary) or RunSummary()
    good_builds = summary.good_builds
    events: list[Event] = []
    latest: list[Event] = []
    runs = 0
    for name, run in read_stored_runs(folder):
        runs += 1
        if name > summary.last_run:
            good_builds = update_good_builds(good_builds, run)
        changed = {change.cell for change in run.changes if change.kind == "changed"}
        for cell in run.cells:
            cell_spans = spans[cell.id] if cell.id in spans else spans_by_key.get(history_key(cell.id))
            if cell_spans is not None:
                _add_measurement(cell_spans, cell, changed)
        # If the run that it completes was deleted, its events keep that run's name, and so their ids in the feed.
        first_name = run.continues if run.continues and runs == 1 else name
        latest = _add_events(events, first_name, run, latest if run.continues else [])
    for result in results.cells:
        _add_measurement(spans[result.id], result, set())
    return History(runs, events, spans, name_good_builds(good_builds, results))


def _add_events(events: list[Event], name: str, run: StoredRun, previous: list[Event]) -> list[Event]:
    """Add a run's events to `events`, and return them. One that continues an event in `previous` replaces it."""
    important = [change for change in run.changes if change.kind in IMPORTANT_KINDS or change.withdraws]
    withdrawn = {change.before_cell or change.cell for change in important if change.withdraws}
    for event in reversed(events) if withdrawn else ():
        cells = {change.cell for change in event.changes}
        if event.kind == "regressed" and cells <= withdrawn:
            events.remove(event)
        withdrawn -= cells
    new, updated = [], []
    for event in build_events(important, run.cells):
        old = next((old for old in previous if old in events and _is_same_event(old, event)), None)
        if old:
            updated.append(replace(event, run=old.run, at=old.at, first_cell=old.first_cell))
            events[events.index(old)] = updated[-1]
            previous = [other for other in previous if other is not old]
        else:
            new.append(replace(event, run=name, at=run.finished or run.started, first_cell=event.changes[0].cell))
    # A regression that a later build of the same run fixed is the older of the two.
    events[:0] = sorted(new, key=lambda event: event.is_over)
    del events[_MAX_EVENTS:]
    return new + updated


def _is_same_event(old: Event, new: Event) -> bool:
    cells = {change.cell for change in old.changes}
    return old.kind == new.kind and (old.cause == new.cause or any(change.cell in cells for change in new.changes))


def _add_measurement(spans: list[Span], cell: StoredCell | CellResult, changed: set[str]) -> None:
    """Extend the last span if the result is the same, or else start a new one."""
    if not cell.outcome.measured:
        return
    last = spans[-1] if spans else None
    # One failure can have different signatures in two runs, so the run's changes say whether it is another failure.
    is_other_failure = last and cell.id in changed and last.signature != cell.signature
    result = (cell.outcome, cell.signal, cell.flaky)
    if last and not is_other_failure and (last.outcome, last.signal, last.flaky) == result:
        last.signature = cell.signature
        # A result copied from an earlier run has its old date, and is not counted again.
        if cell.measured > last.last:
            last.last = cell.measured
            last.runs += 1
    else:
        spans.append(Span(cell.outcome, cell.signal, cell.signature, cell.flaky, cell.measured, cell.measured))
        del spans[:-_MAX_SPANS]
