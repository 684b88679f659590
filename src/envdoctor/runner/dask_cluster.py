"""Measure on the workers of a Dask cluster. They share no disk with the client, and only the client writes results."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import msgspec

from envdoctor.errors import EnvdoctorError, SetupError, Unavailable
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Host
from envdoctor.runner.dask_worker import WorkerJob, get_worker_host, kind_of, run_job
from envdoctor.runner.measure import Measurement, Task, as_setup_error, not_measured
from envdoctor.runner.options import RunOptions
from envdoctor.runner.pool import TICK, by_environment

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 20
_SECONDS_WITHOUT_WORKERS = 60
_SECONDS_BETWEEN_ROLL_CALLS = 2
_SECONDS_TO_FETCH = 10


@contextmanager
def connect_to_cluster(options: RunOptions, inputs: FileCache) -> Iterator["Cluster"]:
    try:
        from distributed import Client
    except ImportError:
        raise EnvdoctorError(
            '--scheduler needs the "dask" extra: pip install ".[dask]" in envdoctor\'s folder.'
        ) from None
    try:
        client: Any = Client(options.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Unavailable(f"No Dask scheduler answers at {options.scheduler}: {error}") from None
    with client:
        yield Cluster(client, options, inputs)


class Cluster:
    def __init__(self, client: Any, options: RunOptions, inputs: FileCache) -> None:
        self._client = client
        self._options = RunOptions(
            engine=options.engine, refresh=options.refresh, no_download=options.settings.no_download
        )
        self._pack = cache(inputs.pack)
        try:
            client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
            answers: dict[str, Host | Exception] = client.run(get_worker_host, self._options, on_error="return")
        except Exception as error:
            raise Unavailable(f"The cluster's workers cannot run envdoctor: {error}") from None
        hosts = {worker: host for worker, host in answers.items() if isinstance(host, Host)}
        if not hosts:
            raise Unavailable(f"The cluster's workers cannot run envdoctor: {next(iter(answers.values()), 'all left')}")
        # One grid must not mix platforms, nor depend on which worker got a cell.
        [(kind, _)] = Counter(sorted(map(kind_of, hosts.values()))).most_common(1)
        alike = [worker for worker, host in hosts.items() if kind_of(host) == kind]
        self.host = hosts[alike[0]]
        self._workers = alike if len(alike) < len(answers) else None
        for worker in sorted(answers.keys() - alike):
            reason = f"it is {kind_of(hosts[worker])}, not {kind}" if worker in hosts else answers[worker]
            log.warning("The worker %s is not used: %s", worker, reason)

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[Measurement | None]:
        waiting = {self._submit(group): group for group in by_environment(tasks)}
        asked = manned = time.monotonic()
        try:
            while waiting and not stop.wait(TICK):
                for future in [future for future in waiting if future.done()]:
                    if measured := _outcome_of(future, waiting[future]):
                        del waiting[future]
                        yield from measured
                if waiting and time.monotonic() - asked > _SECONDS_BETWEEN_ROLL_CALLS:
                    asked = time.monotonic()
                    manned = asked if self._has_workers() else manned
                if asked - manned > _SECONDS_WITHOUT_WORKERS:
                    gone = Unavailable("the cluster has no workers left")
                    yield from (not_measured(task, gone) for group in waiting.values() for task in group)
                    return
                yield None
        finally:
            with suppress(Exception):
                self._client.cancel(list(waiting))

    def _has_workers(self) -> bool:
        with suppress(Exception):
            return bool(self._client.nthreads(self._workers))
        return False

    def _submit(self, group: list[Task]) -> Any:
        files = {file: self._pack(file) for task in group for file in task.cell.recipe.local_files}
        parcel = msgspec.msgpack.encode(WorkerJob(group, list(files.items()), kind_of(self.host)))
        return self._client.submit(run_job, parcel, self._options, pure=False, workers=self._workers)


def _outcome_of(future: Any, group: list[Task]) -> list[Measurement]:
    """Nothing yet, if the worker died between finishing and handing over: another one then starts again."""
    try:
        return msgspec.msgpack.decode(future.result(timeout=_SECONDS_TO_FETCH), type=list[Measurement])
    except Exception as error:
        if isinstance(error, TimeoutError) and future.status != "error":
            return []
        lost = SetupError(f"the cluster lost this cell: {as_setup_error(error).summary}")
        return [not_measured(task, error if isinstance(error, SetupError) else lost) for task in group]
