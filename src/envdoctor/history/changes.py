"""Find what changed in a run, from the whole history of each cell. An outage is not a change."""

from itertools import zip_longest
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.history.cell_history import (
    CellHistory,
    add_result,
    build_new_change,
    build_retired_change,
    history_key,
    is_same_measurement,
    is_same_result,
    start_history,
)
from envdoctor.history.predecessors import Builds, Groups, Predecessors, add_groups
from envdoctor.results.model import CellResult, Change, ChangeKind, Results

_MAX_NAMED_BUILDS = 5


class MatrixHistory(Struct, frozen=True):
    """All that the next run needs to know of the runs so far. `platform` is None before the first run."""

    platform: str | None = None
    # By history key. Those in `former` have left the matrix, and are kept as predecessors of new builds.
    cells: dict[str, CellHistory] = {}
    former: list[str] = []
    groups: Groups = {}


class Comparison(Struct, frozen=True):
    """The changes of a run, regressions first, and the history after it.

    `baselines` has the result that each changed cell was compared with, by the changed cell's id.
    """

    changes: list[Change]
    baselines: dict[str, CellResult]
    history: MatrixHistory


def compare(history: MatrixHistory, runs: list[Results]) -> Comparison:
    """Compare a run, and the runs that complete it, with the history before them. They count as one run."""
    last = runs[-1]
    if history.platform != last.host.platform:
        history = MatrixHistory()
    groups = history.groups
    for run in runs:
        groups = add_groups(groups, run)
    builds = Builds(groups, last)
    cells = dict(history.cells)
    changes: dict[str, Change] = {}
    baselines = {}
    measurements = _list_measurements(history, runs)
    for number, results in enumerate(zip_longest(*measurements.values())):
        found = _add_results(cells, [cell for cell in results if cell], builds)
        for change, baseline in found if history.platform or number else ():
            changes[history_key(change.cell)] = change
            baselines[change.cell] = baseline

    in_matrix = [*(cell.id for cell in last.cells), *last.pending, *(last.shard.grid if last.shard else ())]
    positions = {key: position for position, key in enumerate(dict.fromkeys(map(history_key, in_matrix)))}
    gone = {key: cells.pop(key) for key in list(cells) if key not in positions}
    for key in gone.keys() - set(history.former):
        if not builds.is_superseded(gone[key].latest):
            changes[key] = build_retired_change(gone[key].latest)
    former = [history_key(cell.id) for cell in builds.select_newest(each.latest for each in gone.values())]
    cells |= {key: gone[key] for key in former}
    groups = builds.select_groups(each.baseline for each in cells.values())

    kinds = get_args(ChangeKind)
    order = sorted(changes, key=lambda key: (kinds.index(changes[key].kind), positions.get(key, -1), key))
    after = MatrixHistory(last.host.platform, cells, former, groups)
    return Comparison([changes[key] for key in order], baselines, after)


def _list_measurements(history: MatrixHistory, runs: list[Results]) -> dict[str, list[CellResult]]:
    """Return each cell's new results, by history key. A repeat that gave the same result counts once."""
    found: dict[str, list[CellResult]] = {}
    for run in runs:
        for cell in run.cells:
            key = history_key(cell.id)
            if key in found:
                is_new = not is_same_result(found[key][-1], cell)
            else:
                is_new = key not in history.cells or not is_same_measurement(history.cells[key].latest, cell)
            if is_new and cell.outcome.measured:
                found.setdefault(key, []).append(replace(cell, engine=cell.engine or run.host.engine, fixes=[]))
    return found


def _add_results(
    cells: dict[str, CellHistory], results: list[CellResult], builds: Builds
) -> list[tuple[Change, CellResult]]:
    """Add at most one result to each cell's history. Return each change with the result that it starts from."""
    predecessors = Predecessors(builds, (history.latest for history in cells.values()))
    found = []
    for cell in sorted(results, key=builds.rank):
        key = history_key(cell.id)
        history = cells.get(key)
        unmeasured = []
        if history is None:
            predecessor = predecessors.find(cell)
            predecessors.add(cell)
            if predecessor is None:
                cells[key] = start_history(cell)
                found.append((build_new_change(cell), cell))
                continue
            history = cells[history_key(predecessor.id)]
            unmeasured = builds.list_between(predecessor.values, cell.values)
        cells[key], change = add_result(history, cell)
        if change:
            found.append((_note_unmeasured(change, unmeasured), history.baseline))
    _settle_earlier_builds(cells, {change.before_cell for change, _ in found if change.first_cell})
    return found


def _note_unmeasured(change: Change, builds: list[str]) -> Change:
    if not builds:
        return change
    names = ", ".join(builds[:_MAX_NAMED_BUILDS]) + (" and others" if builds[_MAX_NAMED_BUILDS:] else "")
    return replace(change, caveats=[*change.caveats, f"No result for {names}."])


def _settle_earlier_builds(cells: dict[str, CellHistory], old_baselines: set[str | None]) -> None:
    """After a change that took several builds to confirm, stop the earlier ones from reporting it again."""
    for key, history in cells.items():
        if history.first_doubtful and history.baseline.id in old_baselines and history.baseline.id != history.latest.id:
            cells[key] = replace(history, baseline=history.first_doubtful, first_doubtful=None)
