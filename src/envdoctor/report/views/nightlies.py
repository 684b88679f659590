"""The newest discovered version on which everything passed, even if it has since left the grid."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from envdoctor.matrix.expand.product import count_allowed
from envdoctor.outcome import Outcome
from envdoctor.report.views.stored_runs import StoredCell, StoredRun
from envdoctor.results.model import CellResult, Results
from envdoctor.util.versions import sort_values


class GoodBuild(NamedTuple):
    """`value` is None when no version of the group has passed everywhere."""

    axis: str
    group: str
    value: str | None
    measured: str | None


class Nightlies:
    """Give it the runs oldest first: the last run that held a version has the last word on it."""

    def __init__(self, results: Results) -> None:
        self._orders = {axis: info.order for axis, info in results.axis_info.items()}
        self._passed: dict[tuple[str, str], dict[str, str]] = {
            (axis, value.group): {}
            for axis, info in results.axis_info.items()
            for value in info.values.values()
            if value.group
        }

    def add(self, run: StoredRun | Results) -> None:
        for (axis, group), passed in self._passed.items():
            if axis not in run.axis_info or axis not in run.axes:
                continue
            cells_of: dict[str | None, list[StoredCell | CellResult]] = defaultdict(list)
            for cell in run.cells:
                cells_of[cell.values.get(axis)].append(cell)
            for value, info in run.axis_info[axis].values.items():
                if info.group == group and (cells := cells_of[value]):
                    passed.pop(value, None)
                    if _all_pass(cells) and len(cells) >= _cells_wanted(run, axis, value):
                        passed[value] = max(cell.measured for cell in cells)

    def good_builds(self) -> list[GoodBuild]:
        builds = []
        for (axis, group), passed in self._passed.items():
            newest = next(reversed(sort_values(passed, self._orders[axis])), None)
            builds.append(GoodBuild(axis, group, newest, passed[newest] if newest else None))
        return builds


def _all_pass(cells: Sequence[StoredCell | CellResult]) -> bool:
    """An environment that the matrix expects to be uninstallable has nothing to pass."""
    tried = [cell for cell in cells if not (cell.outcome is Outcome.UNINSTALLABLE and cell.expected)]
    return bool(tried) and all(cell.outcome is Outcome.PASS and not cell.outdated for cell in tried)


def _cells_wanted(run: StoredRun | Results, axis: str, value: str) -> int:
    excluded = [
        {name: frozenset(values) for name, values in entry.items()}
        for entry in run.excluded
        if entry and entry.keys() <= run.axes.keys()
    ]
    return count_allowed({**run.axes, axis: [value]}, excluded)
