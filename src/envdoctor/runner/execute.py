"""Decide which cells of a plan are due, measure them, and save each result as soon as it arrives."""

import logging
import math
import threading
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Engine, Resolvers
from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.comparison import add_attempts, is_outdated, merge_result, sort_cells
from envdoctor.evidence.expect import make_expectation_checker
from envdoctor.evidence.old_results import update_signatures
from envdoctor.history.cell_history import history_key
from envdoctor.matrix.expand.cells import MAX_CELLS, Includes, expand
from envdoctor.matrix.expand.product import TooComplexError
from envdoctor.matrix.model import Axis, Cell, Matrix, cell_id
from envdoctor.matrix.selectors import known_values, matches, resolve_selectors
from envdoctor.outcome import Outcome
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import AxisInfo, CellResult, Host, Results, ValueInfo
from envdoctor.results.store import Store
from envdoctor.runner.cells.measure import Task, create_tasks
from envdoctor.runner.cells.pool import Executor, Pool
from envdoctor.runner.options import ProgressListener, RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.runner.storing import make_stored_recipe
from envdoctor.settings import shipped
from envdoctor.util import clock

log = logging.getLogger(__name__)

_ADVICE = 'Give each matrix its own "name", or choose another --out.'


@contextmanager
def open_executor(
    options: RunOptions, resolvers: Resolvers, listener: ProgressListener, engine: Engine | None = None
) -> Iterator[Executor]:
    """Connect to the Dask cluster, or start a thread pool on an engine. A given `engine` overrides the options."""
    if engine is None and options.scheduler:
        from envdoctor.runner.cells.dask_cluster import connect_to_cluster

        with connect_to_cluster(options, resolvers.files) as cluster:
            yield cluster
    else:
        with nullcontext(engine) if engine else open_engine(options.engine, resolvers) as opened:
            yield Pool(opened, resolvers.files, options.workers, listener.activity)


@dataclass
class Execution:
    """A run in progress. It measures cells, and saves each result at once."""

    plan: Plan
    options: RunOptions
    executor: Executor
    file_cache: FileCache
    store: Store
    listener: ProgressListener
    stop: threading.Event
    earlier: Results | None

    def __post_init__(self) -> None:
        """Compare the plan with the earlier results. Every cell is due, except with --resume or --rerun-failed."""
        self._check_expectation = make_expectation_checker(self.plan.matrix, self.store.folder)
        # The earlier results that stay, by cell id.
        self.kept: dict[str, CellResult] = {}
        pending: set[str] = set()
        if self.earlier:
            earlier = update_signatures(self.earlier, self.store.folder)
            carried = _carry_over(earlier, self.plan, self.executor.host, self.store.folder)
            self.kept = {cell.id: self._check_expectation(cell) for cell in carried}
            pending = set(map(history_key, earlier.pending))
        self.due = [cell for cell in self.plan.cells if self._is_due(cell, history_key(cell.id) in pending)]
        self.started = time.monotonic()

    def _is_due(self, cell: Cell, was_pending: bool) -> bool:
        old, options = self.kept.get(cell.id), self.options
        if not (options.resume or options.rerun_failed):
            return True
        if old is None:
            return options.resume
        if not old.latest_outcome.measured or (options.resume and (old.outdated or was_pending)):
            return True
        return options.rerun_failed and (not old.expected or old.flaky)

    def measure_due_cells(self) -> None:
        """Start the stored run, with the kept cells and their files, and measure the cells that are due."""
        options, earlier = self.options, self.earlier
        tasks = create_tasks(self.plan.matrix, self.due, self.file_cache, options.repeat)
        runs_every_cell = not options.only and (options.resume or not options.rerun_failed)
        initial = replace(
            _create_results(self.plan, self.executor.host),
            cells=list(self.kept.values()),
            pending=[cell.id for cell in self.due],
            files=earlier.files if earlier else {},
            sampled=self.plan.sampled or bool(earlier and earlier.sampled and not runs_every_cell),
        )
        self.store.begin(initial)
        self._measure_new(tasks, self.plan.follow_ups, math.inf)

    def measure_follow_ups(self, cells: list[Cell], deadline: float) -> None:
        """Measure cells that are not in the plan."""
        tasks = create_tasks(self.plan.matrix, cells, self.file_cache, self.options.repeat)
        self._measure_new(tasks, {cell.id for cell in cells}, deadline)

    def repeat_cells(self, cells: list[Cell], repeats: Mapping[str, int], deadline: float) -> list[str]:
        """Add attempts to measured cells. Return the ids of those that cannot be run as they were before."""
        tasks = create_tasks(self.plan.matrix, cells, self.file_cache)
        stored = {cell.id: cell for cell in self.current().cells}
        not_repeatable = []
        for new in self._measure([replace(task, repeat=repeats[task.cell.id]) for task in tasks], deadline):
            old = stored[new.id]
            if not new.evidence or new.lock.versions_by_kind() != old.lock.versions_by_kind():
                not_repeatable.append(new.id)
                continue
            cell = self._check_expectation(add_attempts(old, new))
            self.store.add_cell(cell)
            if (cell.outcome, cell.flaky) != (old.outcome, old.flaky):
                self.listener.changed(cell)
        return not_repeatable

    def current(self) -> Results:
        """Return the results so far, with those that were kept."""
        results = self.store.current()
        return replace(results, host=self.executor.host, cells=sort_cells(results.cells, results.axes))

    def _measure(self, tasks: list[Task], deadline: float) -> Iterator[CellResult]:
        """Yield results as they arrive, and store their logs. After the deadline, the other tasks are dropped."""
        for measurement in self.executor.measure(tasks, self.stop):
            if measurement:
                for path, content in (measurement.logs | measurement.artifacts).items():
                    self.store.add_file(path, content)
                yield measurement.result
            self.store.write_progress()
            if time.monotonic() > deadline:
                return

    def _measure_new(self, tasks: list[Task], follow_ups: Container[str], deadline: float) -> None:
        self.listener.started(self.plan.matrix.name, len(tasks))
        for cell in self._measure(tasks, deadline):
            cell = self._check_expectation(replace(cell, follow_up=cell.id in follow_ups))
            old = self.kept.get(cell.id)
            is_rerun = self.options.rerun_failed
            if is_rerun and old and old.evidence and old.outcome.failure and cell.outcome is Outcome.PASS:
                cell = replace(cell, passed_on_rerun=old.lock == cell.lock)
            self.store.add_cell(merge_result(old, cell))
            self.listener.finished(cell)


def _carry_over(earlier: Results, plan: Plan, host: Host, folder: Path) -> list[CellResult]:
    """Return the earlier results of cells that are still in the matrix, marked outdated if their recipe changed."""
    if earlier.host.platform != host.platform:
        log.warning("The earlier results are from %s/%s, and stay in runs/ only.", earlier.host.os, earlier.host.arch)
        return []
    grid: dict[str, Cell | None] = {cell.id: cell for cell in plan.cells}
    if any(cell.id not in grid for cell in earlier.cells):
        grid = _expand_whole_grid(plan.matrix, earlier) | grid
    current_ids = {history_key(name): name for name in grid}
    kept = []
    for old in earlier.cells:
        name = current_ids.get(history_key(old.id))
        if name is None:
            continue
        cell = grid[name]
        outdated = is_outdated(old, make_stored_recipe(cell)) if cell else old.outdated
        values = cell.values if cell and cell.values == old.values else old.values
        kept.append(replace(old, id=name, values=values, fixes=[], outdated=outdated))
    _check_same_matrix(plan.matrix, earlier, len(kept), folder)
    return kept


def _expand_whole_grid(matrix: Matrix, earlier: Results) -> dict[str, Cell | None]:
    """Return every cell by id. If there are too many to expand, map the earlier ids that still fit to None."""
    with suppress(EnvdoctorError):
        return {cell.id: cell for cell in expand(matrix)}
    known = {name: frozenset(values) for name, values in known_values(matrix).items() if name in matrix.axes}
    exclusions = resolve_selectors(matrix, matrix.exclude)
    grid: dict[str, Cell | None] = {}
    for cell in earlier.cells:
        if matches(known, cell.values) and not any(matches(exclusion, cell.values) for exclusion in exclusions):
            in_order = cell_id({name: cell.values[name] for name in matrix.axes})
            grid[in_order if history_key(in_order) == history_key(cell.id) else cell.id] = None
    return grid


def _check_same_matrix(matrix: Matrix, earlier: Results, kept_cells: int, folder: Path) -> None:
    """Refuse to retire every cell of a matrix file that still exists. Warn if this may be an edit of the same one."""
    source = Path(earlier.source)
    is_other_file = source.is_file() and not source.samefile(matrix.path)
    retires_all = bool(earlier.cells) and not kept_cells
    discovers_values = any(info.groups for info in earlier.axis_info.values())
    if is_other_file and retires_all:
        raise EnvdoctorError(
            f"{folder} holds the results of {source}, and {matrix.path} would retire all its cells. {_ADVICE}"
        )
    if is_other_file:
        log.warning("%s holds the results of %s, and %s now continues them. %s", folder, source, matrix.path, _ADVICE)
    elif retires_all and (earlier.axes.keys() != matrix.axes.keys() or not discovers_values):
        message = "None of the cells stored in %s is in %s, so all are retired. Are these two matrices? %s"
        log.warning(message, folder, matrix.path, _ADVICE)


def _create_results(plan: Plan, host: Host) -> Results:
    """Return results that describe the plan's matrix and have no cells yet."""
    matrix = plan.matrix
    known = known_values(matrix)
    axes = {name: known[name] for name in matrix.axes} or known
    excluded = []
    for selector in resolve_selectors(matrix, matrix.exclude):
        excluded.append({name: [value for value in known[name] if value in selector[name]] for name in selector})
    axis_info = {}
    for name, axis in matrix.axes.items():
        values = {value: _describe_value(axis, value) for value in axes[name]}
        axis_info[name] = AxisInfo(axis.title, axis.order, axis.probe, axis.recognize, values)
    return Results(
        name=matrix.name,
        started=clock.format_timestamp(clock.now()),
        title=matrix.title,
        description=matrix.description,
        links=list(matrix.links),
        source=_format_source_path(matrix),
        host=host,
        axes=axes,
        axis_info=axis_info,
        excluded=excluded,
        expectations=[expectation for _, expectation in matrix.expect],
        cells=[],
        shard=plan.shard,
        grid_size=_count_cells(matrix),
    )


def _describe_value(axis: Axis, name: str) -> ValueInfo:
    value = axis.value(name)
    return ValueInfo(axis.find_target(name), value.group, value.recognize, name not in axis.values, value.title)


def _count_cells(matrix: Matrix) -> int | None:
    """Return the number of cells in the whole matrix, or None if its exclusions are too complex to count."""
    try:
        includes = Includes(matrix)
        added = len(dict(includes.apply([])))
        rows, exact = includes.product.count(MAX_CELLS)
    except TooComplexError:
        return None
    if added and not matrix.axes:
        return added
    return rows + added if exact else None


def _format_source_path(matrix: Matrix) -> str:
    """Return the matrix's path without this machine's folders, which a published page must not show."""
    path = matrix.path.resolve()
    if path.is_relative_to(Path.cwd()) and not path.is_relative_to(shipped("matrices")):
        return str(path.relative_to(Path.cwd()))
    return f"{path.parent.name}/{path.name}" if path.stem == "matrix" else path.name
