"""Add findings, fixes and changes to the results of a run. An outage is not a change."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import reduce
from itertools import zip_longest
from pathlib import Path
from typing import get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.comparison import sort_cells
from envdoctor.evidence.old_results import update_signatures
from envdoctor.history.cell_history import (
    CellHistory,
    add_result,
    build_new_change,
    build_retired_change,
    count_doubtful_runs,
    history_key,
    is_same_measurement,
    is_same_result,
    start_history,
)
from envdoctor.history.predecessors import Builds, Groups, Predecessors, add_groups
from envdoctor.history.stored_runs import HISTORY_FILE, RunSummary, update_good_builds
from envdoctor.results.document import encode, find_run_files, read_results
from envdoctor.results.model import CellResult, Change, ChangeKind, Results
from envdoctor.results.store import Store, read_last_run
from envdoctor.util import clock
from envdoctor.util.fs import atomic_write, read_json
from envdoctor.util.text import join_limited

# Longer than from a night's run to the working day after it, and shorter than from one night to the next.
_MAX_DELAY = timedelta(hours=20)
_MAX_NAMED_BUILDS = 5


class MatrixHistory(Struct, frozen=True):
    """All that the next run needs to know of the runs so far. `platform` is None before the first run."""

    platform: str | None = None
    # By history key. Those in `former` have left the matrix, and are kept as predecessors of new builds.
    cells: dict[str, CellHistory] = {}
    former: list[str] = []
    groups: Groups = {}


class _Summary(RunSummary, frozen=True):
    """The content of history.json. With it, a run reads few earlier runs, and `--keep` loses nothing that it needs."""

    matrix: MatrixHistory = MatrixHistory()


def analyze_run(results: Results, earlier: Results | None, folder: Path, *, partial: bool = False) -> Results:
    """Return the results marked as finished, with findings, fixes and changes.

    A `partial` run measures only some cells again. Soon after another run, it counts as part of that run.
    """
    cells = sort_cells(_add_engines(results, earlier), results.axes)
    results = replace(results, cells=cells, finished=clock.format_timestamp(clock.now()), continues=None)
    results = analyze(results, folder)
    if earlier is None:
        (folder / HISTORY_FILE).unlink(missing_ok=True)
        return replace(results, changes=[])
    summary, latest = _summarize_runs(folder, earlier)
    first_name, first = latest[0]
    has_news = summary.matrix.platform is not None or bool(earlier.pending)
    if partial and has_news and _is_soon_after(first, results):
        results = replace(results, continues=first.continues or first_name)
    else:
        summary, latest = _add_runs(summary, latest), []
    atomic_write(folder / HISTORY_FILE, msgspec.json.encode(summary))
    comparison = compare(summary.matrix, [*(run for _, run in latest), results])
    doubtful = {key: count_doubtful_runs(history) for key, history in comparison.history.cells.items()}
    cells = [replace(cell, doubtful_runs=doubtful.get(history_key(cell.id), 0)) for cell in results.cells]
    known = [*results.changes, *(earlier.changes if results.continues else ())]
    return replace(results, cells=cells, changes=list(_keep_causes(comparison.changes, known)))


def read_last_good(folder: Path, results: Results) -> dict[str, CellResult]:
    """Return the passing result that each regressed cell was compared with, by id. Call it after `analyze_run`."""
    summary = read_json(folder / HISTORY_FILE, _Summary) or _Summary()
    baselines = compare(summary.matrix, [results]).baselines
    regressed = {change.cell for change in results.changes if change.kind == "regressed"}
    return {name: cell for name, cell in baselines.items() if name in regressed and not cell.outcome.failure}


def _add_engines(results: Results, earlier: Results | None) -> list[CellResult]:
    """Return the cells, each with the engine that measured it."""
    before = {history_key(cell.id): cell for cell in earlier.cells} if earlier else {}
    cells = []
    for cell in results.cells:
        old = before.get(history_key(cell.id))
        host = earlier.host if earlier and old and not old.engine and is_same_measurement(old, cell) else results.host
        cells.append(replace(cell, engine=cell.engine or host.engine))
    return cells


def _keep_causes(changes: list[Change], known: list[Change]) -> Iterator[Change]:
    """Copy the causes that a shard, or the run that this one completes, has proved for the same change."""
    diagnosed = {(change.kind, change.cell): change for change in known if change.causes}
    for change in changes:
        old = diagnosed.get((change.kind, change.cell))
        yield replace(change, causes=old.causes) if old and old.packages == change.packages else change


def _is_soon_after(first: Results, results: Results) -> bool:
    with suppress(ValueError):
        delay = datetime.fromisoformat(results.started) - datetime.fromisoformat(first.started)
        return delay < _MAX_DELAY and first.host.platform == results.host.platform
    return False


def _summarize_runs(folder: Path, earlier: Results) -> tuple[_Summary, list[tuple[str, Results]]]:
    """Return the summary of the stored runs, and apart from it the latest run with those that complete it."""
    summary = read_json(folder / HISTORY_FILE, _Summary) or _Summary()
    latest: list[tuple[str, Results]] = []
    for name, run in _read_runs_after(summary.last_run, folder, earlier):
        if latest and not run.continues:
            summary, latest = _add_runs(summary, latest), []
        latest.append((name, update_signatures(run, folder)))
    return summary, latest


def _read_runs_after(name: str, folder: Path, earlier: Results) -> Iterator[tuple[str, Results]]:
    """Yield the readable runs after `name`, with their names. `earlier` is last, even if its file is lost."""
    run = None
    for path in find_run_files(folder):
        if path.stem > name:
            name = path.stem
            with suppress(EnvdoctorError):
                run = read_results(path)
                yield name, run
    if run is None or (earlier.finished and (run.started, run.finished) != (earlier.started, earlier.finished)):
        yield name, earlier


def _add_runs(summary: _Summary, named_runs: list[tuple[str, Results]]) -> _Summary:
    """Add a run, and those that complete it, to the summary."""
    runs = [run for _, run in named_runs]
    good_builds = reduce(update_good_builds, runs, summary.good_builds)
    return _Summary(named_runs[-1][0], good_builds, compare(summary.matrix, runs).history)


def recover_results(store: Store) -> Results | None:
    """Return the stored results. If their run was killed, first analyze it and add it to the history."""
    stored = store.read()
    if stored is None or stored.finished:
        return stored
    last_run = read_last_run(store.folder)
    if last_run is None or _get_measurements(last_run) != _get_measurements(stored):
        results = analyze_run(stored, last_run, store.folder)
        store.finish(results)
        return results
    if (last_run.started, last_run.pending) == (stored.started, stored.pending):
        # The run was killed after it wrote its history file, and before it wrote results.json.
        store.write_latest(encode(last_run))
        return last_run
    # The run was killed before its first cell finished. --resume needs its list of pending cells.
    return stored


def _get_measurements(results: Results) -> dict[str, object]:
    return {cell.id: (cell.measured, cell.attempts, cell.lapse) for cell in results.cells}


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

    positions = {key: position for position, key in enumerate(dict.fromkeys(map(history_key, last.list_ids())))}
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
        if change and unmeasured:
            caveat = f"No result for {join_limited(unmeasured, _MAX_NAMED_BUILDS)}."
            change = replace(change, caveats=[*change.caveats, caveat])
        if change:
            found.append((change, history.baseline))
    _settle_earlier_builds(cells, {change.before_cell for change, _ in found if change.first_cell})
    return found


def _settle_earlier_builds(cells: dict[str, CellHistory], old_baselines: set[str | None]) -> None:
    """After a change that took several builds to confirm, stop the earlier ones from reporting it again."""
    for key, history in cells.items():
        if history.first_doubtful and history.baseline.id in old_baselines and history.baseline.id != history.latest.id:
            cells[key] = replace(history, baseline=history.first_doubtful, first_doubtful=None)
