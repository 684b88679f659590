"""`matrix run`: from a plan to stored results and the site."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines.choose import opened
from envdoctor.engines.making import Supplies
from envdoctor.matrix.model import Cell, Matrix
from envdoctor.packages.inputs import Inputs
from envdoctor.results.model import CellResult, Results
from envdoctor.results.store import Store, locked
from envdoctor.runner import full_disk, state
from envdoctor.runner.describe import describe, embedded_files
from envdoctor.runner.labels import labels_of
from envdoctor.runner.measure import Task
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.runner.pool import Executor, Pool


class Watcher:
    """Is told how a run goes. This one ignores it."""

    def started(self, name: str, cells: int) -> None: ...

    def activity(self, worker: int, subject: str | None, detail: str) -> None: ...

    def finished(self, cell: CellResult) -> None: ...


class Interrupted(KeyboardInterrupt):
    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


def run_plan(plan: Plan, options: RunOptions, watcher: Watcher) -> Results:
    supplies = Supplies.of(options.settings)
    site = Path(options.out)
    with locked(site, plan.matrix.name) as store, full_disk.explained(site):
        earlier = state.recovered(store)
        with executor_for(options, supplies, watcher) as executor, _stop_on_signals() as stop:
            from envdoctor.report.site import write_site  # late, so that the engine starts up meanwhile

            results = _measure(plan, options, store, earlier, executor, supplies.inputs, watcher, stop)
            results = state.concluded(store, results, earlier)
            if options.keep:
                store.prune(options.keep)
            write_site(site, site_url=options.site_url, only=plan.matrix.name)
    if stop.is_set():
        raise Interrupted(results)
    return results


@contextmanager
def executor_for(options: RunOptions, supplies: Supplies, watcher: Watcher) -> Iterator[Executor]:
    if options.scheduler:
        from envdoctor.runner.cluster import connected

        with connected(options, supplies.inputs) as cluster:
            yield cluster
    else:
        with opened(options.engine, supplies) as engine:
            yield Pool(engine, supplies.inputs, options.workers, watcher.activity)


def tasks_for(matrix: Matrix, cells: list[Cell], inputs: Inputs, repeat: int | None) -> list[Task]:
    inputs.add_local(matrix.path.parent, (file for cell in cells for file in cell.recipe.local_files))
    labels = labels_of(matrix)
    return [Task(cell, [labels[pair] for pair in cell.values.items() if pair in labels], repeat) for cell in cells]


def _measure(
    plan: Plan,
    options: RunOptions,
    store: Store,
    earlier: Results | None,
    executor: Executor,
    inputs: Inputs,
    watcher: Watcher,
    stop: threading.Event,
) -> Results:
    judged = state.expecter(plan.matrix, store)
    kept = {name: judged(cell) for name, cell in state.carried_over(earlier, plan, executor.host).items()}
    unfinished = set(earlier.pending if earlier else ())
    due = [cell for cell in plan.cells if state.is_due(cell, kept.get(cell.id), unfinished, options)]
    tasks = tasks_for(plan.matrix, due, inputs, options.repeat)
    files = earlier.files if earlier else {}
    store.begin(
        replace(
            describe(plan, executor.host), cells=list(kept.values()), pending=[cell.id for cell in due], files=files
        )
    )
    watcher.started(plan.matrix.name, len(tasks))
    for measured in executor.measure(tasks, stop):
        if measured:
            for text in measured.logs.values():
                full_disk.when_there_is_room(store.add_log, text)
            cell = judged(measured.result)
            full_disk.when_there_is_room(store.add_cell, state.over(kept.get(cell.id), cell))
            watcher.finished(cell)
        full_disk.when_there_is_room(store.catch_up)
    results = store.current()
    cells = state.in_grid_order(results.cells, results.axes)
    return replace(results, host=executor.host, cells=cells, files=embedded_files(cells, inputs, files))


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
