"""`matrix run`: from a plan to stored results and the site."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.matrix.model import Cell, Matrix
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Results
from envdoctor.results.store import Store, open_store
from envdoctor.runner import full_disk, state
from envdoctor.runner.labels import labels_of
from envdoctor.runner.measure import Task
from envdoctor.runner.metadata import create_results, embed_files
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.runner.pool import Executor, Pool
from envdoctor.runner.progress import ProgressListener


class Interrupted(KeyboardInterrupt):
    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


def run_plan(plan: Plan, options: RunOptions, listener: ProgressListener) -> Results:
    resolvers = Resolvers.of(options.settings)
    site = Path(options.out)
    with open_store(site, plan.matrix.name) as store, full_disk.explain_full_disk(site):
        earlier = state.recover_results(store)
        with open_executor(options, resolvers, listener) as executor, _stop_on_signals() as stop:
            from envdoctor.report.site.write import write_site  # late, so that the engine starts up meanwhile

            results = _measure(plan, options, store, earlier, executor, resolvers.inputs, listener, stop)
            results = state.finish_run(store, results, earlier)
            if options.keep:
                store.prune(options.keep)
            write_site(site, site_url=options.site_url, only=plan.matrix.name)
    if stop.is_set():
        raise Interrupted(results)
    return results


@contextmanager
def open_executor(options: RunOptions, resolvers: Resolvers, listener: ProgressListener) -> Iterator[Executor]:
    if options.scheduler:
        from envdoctor.runner.dask_cluster import connect_to_cluster

        with connect_to_cluster(options, resolvers.inputs) as cluster:
            yield cluster
    else:
        with open_engine(options.engine, resolvers) as engine:
            yield Pool(engine, resolvers.inputs, options.workers, listener.activity)


def create_tasks(matrix: Matrix, cells: list[Cell], inputs: FileCache, repeat: int | None) -> list[Task]:
    inputs.add_local(matrix.path.parent, (file for cell in cells for file in cell.recipe.local_files))
    labels = labels_of(matrix)
    return [Task(cell, [labels[pair] for pair in cell.values.items() if pair in labels], repeat) for cell in cells]


def _measure(
    plan: Plan,
    options: RunOptions,
    store: Store,
    earlier: Results | None,
    executor: Executor,
    inputs: FileCache,
    listener: ProgressListener,
    stop: threading.Event,
) -> Results:
    judged = state.make_expectation_checker(plan.matrix, store)
    kept = {name: judged(cell) for name, cell in state.carry_over(earlier, plan, executor.host).items()}
    unfinished = set(earlier.pending if earlier else ())
    due = [cell for cell in plan.cells if state.is_due(cell, kept.get(cell.id), unfinished, options)]
    tasks = create_tasks(plan.matrix, due, inputs, options.repeat)
    files = earlier.files if earlier else {}
    store.begin(
        replace(
            create_results(plan, executor.host),
            cells=list(kept.values()),
            pending=[cell.id for cell in due],
            files=files,
        )
    )
    listener.started(plan.matrix.name, len(tasks))
    for measured in executor.measure(tasks, stop):
        if measured:
            for text in measured.logs.values():
                full_disk.retry_if_full(store.add_log, text)
            cell = judged(measured.result)
            full_disk.retry_if_full(store.add_cell, state.merge_result(kept.get(cell.id), cell))
            listener.finished(cell)
        full_disk.retry_if_full(store.catch_up)
    results = store.current()
    cells = state.sort_cells(results.cells, results.axes)
    return replace(results, host=executor.host, cells=cells, files=embed_files(cells, inputs, files))


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM ends the run between two writes; a second one ends it at once."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    in_main_thread = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM) if in_main_thread}
    try:
        yield stop
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
