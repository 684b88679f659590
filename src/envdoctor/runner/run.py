"""The stages of `matrix run`: load, plan, execute, confirm, analyze, store, report."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from envdoctor.engines.common import Engine, Resolvers
from envdoctor.errors import SetupError
from envdoctor.history.record import analyze_run, recover_results
from envdoctor.matrix.recipe import HIGHEST
from envdoctor.results.model import Results
from envdoctor.results.store import DISK_FULL_ERRORS, open_store
from envdoctor.runner.confirm import Confirmation
from envdoctor.runner.execute import Execution, open_executor
from envdoctor.runner.options import ProgressListener, RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.runner.storing import embed_files
from envdoctor.util.fs import content_hash, remove

# About how long it takes to start the first cells.
_START_SECONDS = 0.04


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the run. `results` has the cells that finished, and is already stored."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


def run_plan(
    plan: Plan,
    options: RunOptions,
    listener: ProgressListener,
    engine: Engine | None = None,
    explain: Callable[[Results, Path, threading.Event], Results] | None = None,
) -> Results:
    """Run the plan's cells, store the results and write the report.

    If `engine` is given, it is used instead of the one that the options name, and the caller closes it.
    `explain` may add to the analyzed results before they are stored.
    """
    site = Path(options.out)
    resolvers = Resolvers.create(options.settings)
    with open_store(site, plan.matrix.name) as store, _explain_full_disk(site):
        earlier = recover_results(store)
        journal = resolvers.settings.cache / "journals" / content_hash("floors", os.fsencode(store.folder.resolve()))
        if not options.resume:
            remove(journal)
        with open_executor(options, resolvers, listener, engine) as executor, _stop_on_signals() as stop:
            # It is slow to import, and the cells need not wait for that.
            threading.Timer(_START_SECONDS, import_module, ["envdoctor.report.site.write"]).start()
            execution = Execution(plan, options, executor, resolvers.files, store, listener, stop, earlier)
            execution.measure_due_cells()
            Confirmation(execution).run()
            results = embed_files(execution.current(), resolvers.files)
            # A run may have been interrupted in the search for a cell that is not due again.
            wanted = plan.cells if options.resume else execution.due
            if any(cell.recipe.environment.resolution != HIGHEST for cell in wanted) and not stop.is_set():
                from envdoctor.runner.floors import Trials, add_floors  # slow to import

                resolvers.files.add_own(plan.matrix.path.parent, [f for c in wanted for f in c.recipe.local_files])
                results = add_floors(results, wanted, Trials(executor, stop, journal), resolvers)
            partial = options.resume or options.rerun_failed or bool(options.only)
            results = analyze_run(results, earlier, store.folder, partial=partial)
            if explain and not stop.is_set():
                results = explain(results, store.folder, stop)
            store.finish(results)
            if options.keep:
                store.prune(options.keep)
            from envdoctor.report.site.write import write_site

            write_site(site, site_url=options.site_url, only=plan.matrix.name)
    if stop.is_set():
        raise Interrupted(results)
    return results


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C or SIGTERM sets. A second signal ends the run at once."""
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    old_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            old_handlers[number] = signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)


@contextmanager
def _explain_full_disk(site: Path) -> Iterator[None]:
    """Turn a full-disk error into a message that says how to continue."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL_ERRORS:
            raise
        raise SetupError(
            f"The disk filled up. The cells that were stored are safe in {site}; free some space, and use --resume."
        ) from None
