"""Builds and runs, overlapping on a few threads."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from envdoctor.engines.protocol import BuiltEnvironment, Engine
from envdoctor.errors import SetupError
from envdoctor.matrix.model import cell_id
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Host
from envdoctor.runner.measure import Measurement, Task, measure_cell, prepare_environment

TICK = 0.1
# A worker's number, what it is at, and how that goes; None when it is at nothing.
Activity = Callable[[int, str | None, str], None]


class Executor(Protocol):
    @property
    def host(self) -> Host: ...

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[Measurement | None]:
        """Cells as they finish, and None whenever a moment passes without one. Ends early once `stop` is set."""


def by_environment(tasks: list[Task]) -> list[list[Task]]:
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.cell.environment, []).append(task)
    return list(groups.values())


class Pool:
    def __init__(self, engine: Engine, inputs: FileCache, workers: int, activity: Activity = lambda *_: None) -> None:
        self._engine = engine
        self._inputs = inputs
        self._workers = workers
        self._activity = activity

    @property
    def host(self) -> Host:
        return self._engine.host

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[Measurement | None]:
        work = _Work(by_environment(tasks))
        done: queue.SimpleQueue[Measurement | BaseException] = queue.SimpleQueue()
        # Daemons, so that a worker that is stuck in a download cannot hold up Ctrl-C.
        for number in range(min(self._workers, len(tasks))):
            threading.Thread(target=self._work, args=[number, work, done], daemon=True).start()
        left = len(tasks)
        try:
            while left and not stop.is_set():
                try:
                    finished = done.get(timeout=TICK)
                except queue.Empty:
                    finished = None
                if isinstance(finished, BaseException):
                    raise finished
                left -= finished is not None
                # A cell that Ctrl-C cut short is still to be run.
                if not (stop.is_set() and finished and not finished.result.outcome.measured):
                    yield finished
            # The engine is still open, so whatever is here ended by itself.
            rest = [done.get() for _ in range(done.qsize())]
            yield from (cell for cell in rest if isinstance(cell, Measurement) and cell.result.outcome.measured)
        finally:
            work.abandon()

    def _work(self, number: int, work: "_Work", done: "queue.SimpleQueue[Measurement | BaseException]") -> None:
        try:
            while item := work.take():
                if isinstance(item, list):
                    progress = partial(self._activity, number, _shared_part(item))
                    progress("")
                    work.ready(item, prepare_environment(self._engine, self._inputs, item, progress))
                else:
                    self._activity(number, item[1].cell.id, "")
                    done.put(measure_cell(self._engine, self._inputs, *item))
                self._activity(number, None, "")
        except BaseException as error:  # a panic in py-rattler is no Exception
            done.put(error)  # or the run would wait for this worker for ever


def _shared_part(tasks: list[Task]) -> str:
    first = tasks[0].cell.values
    return cell_id(
        {axis: value for axis, value in first.items() if all(task.cell.values.get(axis) == value for task in tasks)}
    )


class _Work:
    """Runs come before builds, so that results arrive early; a worker with no run to do builds ahead."""

    def __init__(self, groups: list[list[Task]]) -> None:
        self._builds = deque(groups)
        self._runs: deque[tuple[BuiltEnvironment | SetupError, Task]] = deque()
        self._building = 0
        self._abandoned = False
        self._changed = threading.Condition()

    def take(self) -> list[Task] | tuple[BuiltEnvironment | SetupError, Task] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._abandoned or self._runs or self._builds or not self._building)
            if self._abandoned or not (self._runs or self._builds):
                return None
            if self._runs:
                return self._runs.popleft()
            self._building += 1
            return self._builds.popleft()

    def ready(self, tasks: list[Task], environment: BuiltEnvironment | SetupError) -> None:
        with self._changed:
            self._building -= 1
            self._runs.extend((environment, task) for task in tasks)
            self._changed.notify_all()

    def abandon(self) -> None:
        with self._changed:
            self._abandoned = True
            self._changed.notify_all()
