"""Measure the scheduled cells, and save each result as soon as it arrives."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.engines.protocol import Engine
from envdoctor.matrix.model import Cell, Matrix
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Results
from envdoctor.results.store import Store
from envdoctor.runner.cell_results import make_expectation_checker, merge_result, sort_cells
from envdoctor.runner.full_disk import retry_if_full
from envdoctor.runner.labels import collect_labels
from envdoctor.runner.measure import Task
from envdoctor.runner.metadata import create_results, embed_files
from envdoctor.runner.options import RunOptions
from envdoctor.runner.pool import Executor, Pool
from envdoctor.runner.progress import ProgressListener
from envdoctor.runner.schedule import Schedule


@contextmanager
def open_executor(
    options: RunOptions, resolvers: Resolvers, listener: ProgressListener, engine: Engine | None = None
) -> Iterator[Executor]:
    """Connect to the Dask cluster, or start a thread pool on an engine. A given `engine` overrides the options."""
    with ExitStack() as stack:
        if engine is None and options.scheduler:
            from envdoctor.runner.dask_cluster import connect_to_cluster

            yield stack.enter_context(connect_to_cluster(options, resolvers.files))
            return
        if engine is None:
            engine = stack.enter_context(open_engine(options.engine, resolvers))
        yield Pool(engine, resolvers.files, options.workers, listener.activity)


def create_tasks(matrix: Matrix, cells: list[Cell], file_cache: FileCache, repeat: int | None) -> list[Task]:
    """Return a task for each cell, and add the cells' local files to the cache."""
    labels = collect_labels(matrix)
    local_files: list[FileRef] = []
    tasks = []
    for cell in cells:
        local_files += cell.recipe.local_files
        cell_labels = [labels[pair] for pair in cell.values.items() if pair in labels]
        tasks.append(Task(cell, cell_labels, repeat))
    file_cache.add_local(matrix.path.parent, local_files)
    return tasks


def execute(
    schedule: Schedule,
    executor: Executor,
    file_cache: FileCache,
    store: Store,
    listener: ProgressListener,
    stop: threading.Event,
) -> Results:
    """Measure the cells that are due, and return them together with the results that were kept."""
    matrix = schedule.plan.matrix
    check_expectation = make_expectation_checker(matrix, store)
    tasks = create_tasks(matrix, schedule.due, file_cache, schedule.repeat)
    pending = [cell.id for cell in schedule.due]
    results = create_results(schedule.plan, executor.host)
    store.begin(replace(results, cells=list(schedule.kept.values()), pending=pending, files=schedule.kept_files))

    listener.started(matrix.name, len(tasks))
    for measurement in executor.measure(tasks, stop):
        if measurement:
            for text in measurement.logs.values():
                retry_if_full(store.add_log, text)
            cell = check_expectation(measurement.result)
            retry_if_full(store.add_cell, merge_result(schedule.kept.get(cell.id), cell))
            listener.finished(cell)
        retry_if_full(store.write_progress)

    results = store.current()
    cells = sort_cells(results.cells, results.axes)
    return replace(results, host=executor.host, cells=cells, files=embed_files(cells, file_cache, schedule.kept_files))
