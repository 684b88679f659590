"""Measure the scheduled cells, and save each result as soon as it arrives."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

from msgspec.structs import replace

from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.engines.protocol import Engine
from envdoctor.evidence.cells import add_attempts, sort_cells
from envdoctor.evidence.expect import make_expectation_checker
from envdoctor.matrix.model import Cell, Matrix
from envdoctor.outcome import Outcome
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store
from envdoctor.runner.cell_results import merge_result
from envdoctor.runner.cells.labels import collect_labels
from envdoctor.runner.cells.measure import Task
from envdoctor.runner.cells.pool import Executor, Pool
from envdoctor.runner.options import RunOptions
from envdoctor.runner.progress import ProgressListener
from envdoctor.runner.schedule import Schedule
from envdoctor.runner.storing.files import embed_files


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


def create_tasks(matrix: Matrix, cells: list[Cell], file_cache: FileCache, repeat: int | None) -> list[Task]:
    """Return a task for each cell, and add the cells' local files to the cache."""
    file_cache.add_own(matrix.path.parent, [file for cell in cells for file in cell.recipe.local_files])
    labels = collect_labels(matrix)
    return [Task(cell, [labels[pair] for pair in cell.values.items() if pair in labels], repeat) for cell in cells]


class Execution:
    """A run in progress. It measures cells, and saves each result at once."""

    def __init__(
        self,
        schedule: Schedule,
        executor: Executor,
        file_cache: FileCache,
        store: Store,
        listener: ProgressListener,
        stop: threading.Event,
    ) -> None:
        self.schedule = schedule
        self.stop = stop
        self.started = time.monotonic()
        self._executor = executor
        self._file_cache = file_cache
        self._store = store
        self._listener = listener
        self._matrix = schedule.plan.matrix
        self._check_expectation = make_expectation_checker(self._matrix, store.folder)

    def measure_due_cells(self) -> None:
        """Start the stored run, and measure the cells that are due."""
        schedule = self.schedule
        tasks = create_tasks(self._matrix, schedule.due, self._file_cache, schedule.options.repeat)
        self._store.begin(schedule.initial)
        self._listener.started(self._matrix.name, len(tasks))
        for cell in self._measure(tasks, math.inf):
            self._save_new(replace(cell, follow_up=cell.id in schedule.plan.follow_ups))

    def measure_follow_ups(self, cells: list[Cell], deadline: float) -> None:
        """Measure cells that are not in the plan."""
        self._listener.started(self._matrix.name, len(cells))
        for cell in self._measure(
            create_tasks(self._matrix, cells, self._file_cache, self.schedule.options.repeat), deadline
        ):
            self._save_new(replace(cell, follow_up=True))

    def repeat_cells(self, cells: list[Cell], repeats: Mapping[str, int], deadline: float) -> list[str]:
        """Add attempts to measured cells. Return the ids of those that cannot be run as they were before."""
        tasks = create_tasks(self._matrix, cells, self._file_cache, None)
        stored = {cell.id: cell for cell in self.current().cells}
        not_repeatable = []
        for new in self._measure([replace(task, repeat=repeats[task.cell.id]) for task in tasks], deadline):
            old = stored[new.id]
            if not new.evidence or new.lock.versions_by_kind() != old.lock.versions_by_kind():
                not_repeatable.append(new.id)
                continue
            cell = self._check_expectation(add_attempts(old, new))
            self._store.add_cell(cell)
            if (cell.outcome, cell.flaky) != (old.outcome, old.flaky):
                self._listener.changed(cell)
        return not_repeatable

    def current(self) -> Results:
        """Return the results so far, with those that were kept."""
        results = self._store.current()
        return replace(results, host=self._executor.host, cells=sort_cells(results.cells, results.axes))

    def collect_results(self) -> Results:
        """Return the results, with the files that `replay` needs."""
        return embed_files(self.current(), self._file_cache, self.schedule.initial.files)

    def _measure(self, tasks: list[Task], deadline: float) -> Iterator[CellResult]:
        """Yield results as they arrive, and store their logs. After the deadline, the other tasks are dropped."""
        for measurement in self._executor.measure(tasks, self.stop):
            if measurement:
                for path, content in (measurement.logs | measurement.artifacts).items():
                    self._store.add_file(path, content)
                yield measurement.result
            self._store.write_progress()
            if time.monotonic() > deadline:
                return

    def _save_new(self, cell: CellResult) -> None:
        cell = self._check_expectation(cell)
        old = self.schedule.kept.get(cell.id)
        is_rerun = self.schedule.options.rerun_failed
        if is_rerun and old and old.evidence and old.outcome.failure and cell.outcome is Outcome.PASS:
            cell = replace(cell, passed_on_rerun=old.lock == cell.lock)
        self._store.add_cell(merge_result(old, cell))
        self._listener.finished(cell)
