"""Build environments and measure cells on a pool of threads."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from envdoctor.engines.common import BuiltEnvironment, Engine
from envdoctor.errors import SetupError
from envdoctor.evidence.samples import is_timed
from envdoctor.matrix.model import cell_id, find_shared_values
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Host
from envdoctor.runner.cells.measure import MeasuredCell, Task, measure_cell, prepare_environment
from envdoctor.util.grouping import group_by

POLL_SECONDS = 0.1
# Called with a worker's number, what it works on (None when idle), and a line of detail.
Activity = Callable[[int, str | None, str], None]
# A build or a run. It takes the number of the worker that does it.
_Job = Callable[[int], None]


class Executor(Protocol):
    """Measures tasks, on this machine or on a cluster."""

    @property
    def host(self) -> Host:
        """Return the machine that the cells run on."""

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[MeasuredCell | None]:
        """Yield cells as they finish, and None after each wait without one. End early when `stop` is set."""


def group_by_environment(tasks: list[Task]) -> list[list[Task]]:
    """Group the tasks that share an environment, in their original order."""
    return list(group_by(tasks, lambda task: task.cell.environment).values())


@dataclass
class Pool:
    """An `Executor` that uses one engine from several threads."""

    engine: Engine
    file_cache: FileCache
    workers: int
    activity: Activity

    @property
    def host(self) -> Host:
        """Return the engine's host."""
        return self.engine.host

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[MeasuredCell | None]:
        """Yield cells as they finish, and None after each wait without one. End early when `stop` is set."""
        work = _Work(self, tasks)
        # Daemon threads, so that a worker that is stuck in a download cannot delay Ctrl-C.
        for number in range(min(self.workers, len(tasks))):
            threading.Thread(target=work.run_worker, args=[number], daemon=True).start()
        remaining = len(tasks)
        try:
            while remaining and not stop.is_set():
                try:
                    item = work.done.get(timeout=POLL_SECONDS)
                except queue.Empty:
                    yield None
                    continue
                if isinstance(item, BaseException):
                    raise item
                remaining -= 1
                # A cell that Ctrl-C interrupted stays pending.
                if item.result.outcome.measured or not stop.is_set():
                    yield item
            # The engine is still open, so the cells in the queue finished normally.
            for _ in range(work.done.qsize()):
                item = work.done.get()
                if isinstance(item, MeasuredCell) and item.result.outcome.measured:
                    yield item
        finally:
            work.is_cancelled = True


class _Work:
    """The builds and runs of some tasks. Runs come first, so that results arrive early.

    Runs that are timed come last, one at a time, when nothing else is going on.
    """

    def __init__(self, pool: Pool, tasks: list[Task]) -> None:
        self.done = queue.SimpleQueue[MeasuredCell | BaseException]()
        self.is_cancelled = False
        self._pool = pool
        self._builds = deque[_Job](partial(self._build, group) for group in group_by_environment(tasks))
        self._runs, self._timed_runs = deque[_Job](), deque[_Job]()
        self._busy = 0
        self._changed = threading.Condition()

    def run_worker(self, number: int) -> None:
        """Do builds and runs until none is left."""
        while job := self._take():
            try:
                job(number)
                self._pool.activity(number, None, "")
            except BaseException as error:  # a panic in py-rattler is not an Exception
                self.is_cancelled = True
                self.done.put(error)  # otherwise the run would wait for this job forever
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def _take(self) -> _Job | None:
        """Wait for a job. Return None when all is done."""
        with self._changed:
            self._changed.wait_for(lambda: self._runs or self._builds or not self._busy)
            waiting = self._runs or self._builds or self._timed_runs
            if self.is_cancelled or not waiting:
                return None
            self._busy += 1
            return waiting.popleft()

    def _build(self, tasks: list[Task], number: int) -> None:
        name = cell_id(find_shared_values([task.cell.values for task in tasks]))
        progress = partial(self._pool.activity, number, name)
        progress("")
        environment = prepare_environment(self._pool.engine, self._pool.file_cache, tasks, progress)
        for task in tasks:
            runs = self._timed_runs if is_timed(task.cell.recipe) else self._runs
            runs.append(partial(self._run, environment, task))

    def _run(self, environment: BuiltEnvironment | SetupError, task: Task, number: int) -> None:
        self._pool.activity(number, task.cell.id, "")
        self.done.put(measure_cell(self._pool.engine, self._pool.file_cache, environment, task))
