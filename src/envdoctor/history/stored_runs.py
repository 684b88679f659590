"""Read the runs one at a time with only the fields that the history needs, and track their newest good builds."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.analysis.grid import count_combinations, drop_included_values
from envdoctor.history.predecessors import find_new_builds, find_other_packages
from envdoctor.matrix.model import Values
from envdoctor.outcome import Outcome
from envdoctor.results.document import find_run_files
from envdoctor.results.model import FORMAT, AxisInfo, CellResult, Change, Results, Timestamp
from envdoctor.util.versions import sort_values

log = logging.getLogger(__name__)

HISTORY_FILE = "history.json"


class StoredCell(Struct, frozen=True, gc=False):
    """The fields of a CellResult that the history needs."""

    id: str
    values: Values
    measured: Timestamp
    outcome: Outcome
    expected: bool = True
    signal: str | None = None
    signature: str | None = None
    flaky: bool = False
    outdated: bool = False


class StoredRun(Struct, frozen=True):
    """The fields of Results that the history needs."""

    format: int
    started: Timestamp
    axes: dict[str, list[str]]
    cells: list[StoredCell]
    finished: Timestamp | None = None
    axis_info: dict[str, AxisInfo] = {}
    excluded: list[dict[str, list[str]]] = []
    changes: list[Change] = []
    continues: str | None = None


class GoodBuild(Struct, frozen=True):
    """A discovered version with no unexpected failure, except with the builds of other axes in `apart_from`."""

    axis: str
    group: str
    value: str
    measured: Timestamp
    apart_from: list[str] = []


class RunSummary(Struct, frozen=True):
    """The fields of history.json that the site needs. They cover all runs up to `last_run`, even deleted ones."""

    last_run: str = ""
    good_builds: list[GoodBuild] = []


def read_stored_runs(folder: Path) -> Iterator[tuple[str, StoredRun]]:
    """Yield each run's name and content, oldest first. A run that cannot be read is skipped with a warning."""
    for path in find_run_files(folder):
        try:
            run = msgspec.json.decode(path.read_bytes(), type=StoredRun)
            if run.format > FORMAT:
                raise ValueError(f"it has format {run.format}, and this envdoctor reads up to {FORMAT}")
        except (OSError, ValueError, RecursionError) as error:
            log.warning("%s is left out of the history: %s", path, error)
        else:
            yield path.stem, run


_Cell = StoredCell | CellResult
_Run = StoredRun | Results


def update_good_builds(known: Iterable[GoodBuild], run: _Run) -> list[GoodBuild]:
    """Return the newest good build of each group of discovered versions, given those `known` before the run."""
    builds = {(build.axis, build.group): build for build in known}
    for (axis, group), values in _list_groups(run).items():
        candidates = {value: build for value in values if (build := _judge_build(run, axis, group, value))}
        old = builds.pop((axis, group), None)
        if old and _is_still_good(old, run, values):
            candidates.setdefault(old.value, old)
        if versions := sort_values(candidates, run.axis_info[axis].order):
            builds[axis, group] = candidates[versions[-1]]
    return list(builds.values())


def name_good_builds(known: Iterable[GoodBuild], results: Results) -> list[tuple[str, GoodBuild | None]]:
    """Return the name of each group in the results, with its newest good build if one is known."""
    builds = {(build.axis, build.group): build for build in update_good_builds(known, results)}
    found = []
    for axis, group in _list_groups(results):
        # A group that the matrix does not name has its position as its name.
        name = axis if group == axis or group.isdecimal() else f"{axis} ({group})"
        found.append((name, builds.get((axis, group))))
    return found


def _list_groups(run: _Run) -> dict[tuple[str, str], list[str]]:
    """Return the discovered versions by (axis, group). Commits are left out, since their ids cannot be compared."""
    groups = defaultdict(list)
    for axis, info in run.axis_info.items():
        for value, group in info.groups.items():
            if group and axis in run.axes and info.order != "history":
                groups[axis, group].append(value)
    return groups


def _judge_build(run: _Run, axis: str, group: str, value: str) -> GoodBuild | None:
    """Return the build if all its cells have a result, some pass, and none fails unexpectedly."""
    cells = [cell for cell in run.cells if cell.values.get(axis) == value]
    if not any(cell.outcome is Outcome.PASS for cell in cells):
        return None
    if any(cell.outdated or not cell.outcome.measured for cell in cells):
        return None
    if len(cells) < count_combinations(drop_included_values(run.axes, run.axis_info) | {axis: [value]}, run.excluded):
        return None
    apart_from = []
    for cell in filter(_fails_unexpectedly, cells):
        culprit = _find_other_bad_build(run, cell, axis)
        if culprit is None:
            return None
        apart_from.append(culprit)
    return GoodBuild(axis, group, value, min(cell.measured for cell in cells), list(dict.fromkeys(apart_from)))


def _find_other_bad_build(run: _Run, cell: _Cell, axis: str) -> str | None:
    """Return a discovered value of the cell, on another axis, that fails in the same way with every value of `axis`."""
    for (other_axis, _), values in _list_groups(run).items():
        value = cell.values.get(other_axis)
        if other_axis != axis and value in values:
            rest = cell.values | {axis: ""}
            row = [other for other in run.cells if other.values | {axis: ""} == rest]
            column = cell.values | {other_axis: ""}
            passes = any(o.outcome is Outcome.PASS and o.values | {other_axis: ""} == column for o in run.cells)
            if passes and all((other.outcome, other.signature) == (cell.outcome, cell.signature) for other in row):
                return f"{other_axis} {value}"
    return None


def _is_still_good(build: GoodBuild, run: _Run, values: Sequence[str]) -> bool:
    """Return whether nothing in this run casts doubt on a build that an earlier run found good."""
    if any(cell.values.get(build.axis) == build.value and _fails_unexpectedly(cell) for cell in run.cells):
        return False
    for change in run.changes:
        if change.kind not in ("regressed", "changed") or change.values.get(build.axis) not in values:
            continue
        # Something other than the build changed, and might break the older build too.
        if find_new_builds(change).keys() != {build.axis} or find_other_packages(change):
            return False
    return True


def _fails_unexpectedly(cell: _Cell) -> bool:
    return cell.outcome.measured and cell.outcome is not Outcome.PASS and not cell.expected
