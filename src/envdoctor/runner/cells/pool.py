"""Build environments and measure cells on a pool of threads."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from envdoctor.engines.protocol import BuiltEnvironment, Engine
from envdoctor.errors import SetupError
from envdoctor.evidence.samples import is_timed
from envdoctor.matrix.model import cell_id
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Host
from envdoctor.runner.cells.measure import MeasuredCell, Task, measure_cell, prepare_environment
from envdoctor.util.grouping import group_by

POLL_SECONDS = 0.1
# Called with a worker's number, what it works on (None when idle), and a line of detail.
Activity = Callable[[int, str | None, str], None]
_Done = queue.SimpleQueue[MeasuredCell | BaseException]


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


class Pool:
    """An `Executor` that uses one engine from several threads."""

    def __init__(self, engine: Engine, file_cache: FileCache, workers: int, activity: Activity) -> None:
        self._engine = engine
        self._file_cache = file_cache
        self._workers = workers
        self._activity = activity

    @property
    def host(self) -> Host:
        """Return the engine's host."""
        return self._engine.host

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[MeasuredCell | None]:
        """Yield cells as they finish, and None after each wait without one. End early when `stop` is set."""
        work = _WorkQueue(group_by_environment(tasks))
        done = _Done()
        # Daemon threads, so that a worker that is stuck in a download cannot delay Ctrl-C.
        for number in range(min(self._workers, len(tasks))):
            threading.Thread(target=self._run_worker, args=[number, work, done], daemon=True).start()
        remaining = len(tasks)
        try:
            while remaining and not stop.is_set():
                try:
                    item = done.get(timeout=POLL_SECONDS)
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
            for _ in range(done.qsize()):
                item = done.get()
                if isinstance(item, MeasuredCell) and item.result.outcome.measured:
                    yield item
        finally:
            work.cancel()

    def _run_worker(self, number: int, work: "_WorkQueue", done: _Done) -> None:
        """Take builds and runs from the queue until none is left."""
        try:
            while item := work.take():
                if isinstance(item, list):
                    progress = partial(self._activity, number, _name_environment(item))
                    progress("")
                    work.add_runs(item, prepare_environment(self._engine, self._file_cache, item, progress))
                else:
                    environment, task = item
                    self._activity(number, task.cell.id, "")
                    done.put(measure_cell(self._engine, self._file_cache, environment, task))
                self._activity(number, None, "")
                work.finish()
        except BaseException as error:  # a panic in py-rattler is not an Exception
            done.put(error)  # otherwise the run would wait for this worker forever


def _name_environment(tasks: list[Task]) -> str:
    """Name an environment by the axis values that all its cells share."""
    shared = {}
    for axis, value in tasks[0].cell.values.items():
        if all(task.cell.values.get(axis) == value for task in tasks):
            shared[axis] = value
    return cell_id(shared)


class _WorkQueue:
    """Hands out builds and runs. Runs come first, so that results arrive early.

    Runs that are timed come last, one at a time, when nothing else is going on.
    """

    def __init__(self, groups: list[list[Task]]) -> None:
        self._builds = deque(groups)
        self._runs: deque[tuple[BuiltEnvironment | SetupError, Task]] = deque()
        self._timed_runs: deque[tuple[BuiltEnvironment | SetupError, Task]] = deque()
        self._busy = 0
        self._cancelled = False
        self._changed = threading.Condition()

    def take(self) -> list[Task] | tuple[BuiltEnvironment | SetupError, Task] | None:
        """Wait for work. Return a group of tasks to build for, a task to run, or None when all is done."""
        with self._changed:
            self._changed.wait_for(lambda: self._cancelled or self._runs or self._builds or not self._busy)
            waiting = self._runs or self._builds or self._timed_runs
            if self._cancelled or not waiting:
                return None
            self._busy += 1
            return waiting.popleft()

    def finish(self) -> None:
        """Note that a piece of work has ended."""
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()

    def add_runs(self, tasks: list[Task], environment: BuiltEnvironment | SetupError) -> None:
        """Queue the tasks of an environment whose build has ended."""
        with self._changed:
            for task in tasks:
                runs = self._timed_runs if is_timed(task.cell.recipe) else self._runs
                runs.append((environment, task))
            self._changed.notify_all()

    def cancel(self) -> None:
        """Stop handing out work."""
        with self._changed:
            self._cancelled = True
            self._changed.notify_all()
