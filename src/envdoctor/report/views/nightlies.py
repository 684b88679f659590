"""Find the newest discovered version on which every cell passed, even if it is no longer in the matrix."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from envdoctor.matrix.expand.product import count_allowed
from envdoctor.outcome import Outcome
from envdoctor.report.views.stored_runs import StoredCell, StoredRun
from envdoctor.results.model import CellResult, Results
from envdoctor.util.versions import sort_values


class GoodBuild(NamedTuple):
    """The newest version of a group that passed in every cell. `value` is None if there is none."""

    axis: str
    group: str
    value: str | None
    measured: str | None


class GoodBuildTracker:
    """Tracks which discovered versions passed in every cell. The last run that has a version decides."""

    def __init__(self, results: Results) -> None:
        self._orders = {axis: info.order for axis, info in results.axis_info.items()}
        # For each (axis, group): the versions that passed, and when each was measured.
        self._passed: dict[tuple[str, str], dict[str, str]] = {}
        for axis, info in results.axis_info.items():
            for value in info.values.values():
                if value.group:
                    self._passed[axis, value.group] = {}

    def add(self, run: StoredRun | Results) -> None:
        """Record one run. Runs must be added oldest first."""
        for (axis, group), passed in self._passed.items():
            if axis not in run.axis_info or axis not in run.axes:
                continue
            cells_by_value: dict[str | None, list[StoredCell | CellResult]] = defaultdict(list)
            for cell in run.cells:
                cells_by_value[cell.values.get(axis)].append(cell)
            for value, info in run.axis_info[axis].values.items():
                cells = cells_by_value[value]
                if info.group == group and cells:
                    passed.pop(value, None)
                    if _all_pass(cells) and len(cells) >= _count_planned_cells(run, axis, value):
                        passed[value] = max(cell.measured for cell in cells)

    def good_builds(self) -> list[GoodBuild]:
        """Return the newest good build of each group."""
        builds = []
        for (axis, group), passed in self._passed.items():
            versions = sort_values(passed, self._orders[axis])
            if versions:
                builds.append(GoodBuild(axis, group, versions[-1], passed[versions[-1]]))
            else:
                builds.append(GoodBuild(axis, group, None, None))
        return builds


def _all_pass(cells: Sequence[StoredCell | CellResult]) -> bool:
    """Return whether all cells pass, ignoring those that the matrix expects to be uninstallable."""
    tried = [cell for cell in cells if not (cell.outcome is Outcome.UNINSTALLABLE and cell.expected)]
    return bool(tried) and all(cell.outcome is Outcome.PASS and not cell.outdated for cell in tried)


def _count_planned_cells(run: StoredRun | Results, axis: str, value: str) -> int:
    """Return how many cells with this value the matrix has, after exclusions."""
    excluded = []
    for entry in run.excluded:
        if entry and entry.keys() <= run.axes.keys():
            excluded.append({name: frozenset(values) for name, values in entry.items()})
    return count_allowed({**run.axes, axis: [value]}, excluded)
