"""Measure cells on a Dask cluster. The workers share no disk with the client, which writes the results."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import msgspec

from envdoctor.analysis.samples import is_timed
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Host
from envdoctor.runner.dask_worker import WorkerJob, describe_host, get_worker_host, run_job
from envdoctor.runner.measure import Measurement, Task, as_setup_error, record_setup_error
from envdoctor.runner.options import RunOptions
from envdoctor.runner.pool import POLL_SECONDS, group_by_environment

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 20
_SECONDS_WITHOUT_WORKERS = 60
_SECONDS_BETWEEN_WORKER_CHECKS = 2
_SECONDS_TO_FETCH = 10


@contextmanager
def connect_to_cluster(options: RunOptions, file_cache: FileCache) -> Iterator["Cluster"]:
    """Connect to the scheduler that --scheduler names."""
    try:
        from distributed import Client
    except ImportError:
        raise EnvdoctorError(
            '--scheduler needs the "dask" extra: pip install ".[dask]" in envdoctor\'s folder.'
        ) from None
    try:
        client: Any = Client(options.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Unavailable(f"No Dask scheduler replies at {options.scheduler}: {error}") from None
    with client:
        yield Cluster(client, options, file_cache)


class Cluster:
    """An `Executor` that sends each environment's cells to one Dask worker."""

    def __init__(self, client: Any, options: RunOptions, file_cache: FileCache) -> None:
        self._client = client
        self._options = RunOptions(
            engine=options.engine, refresh=options.refresh, no_download=options.settings.no_download
        )
        self._pack = cache(file_cache.pack)
        try:
            client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
            replies: dict[str, Host | Exception] = client.run(get_worker_host, self._options, on_error="return")
        except Exception as error:
            raise Unavailable(f"The cluster's workers cannot run envdoctor: {error}") from None
        hosts = {worker: host for worker, host in replies.items() if isinstance(host, Host)}
        if not hosts:
            first_error = next(iter(replies.values()), "all left")
            raise Unavailable(f"The cluster's workers cannot run envdoctor: {first_error}")
        # One grid must not mix platforms, nor depend on which worker got a cell.
        [(kind, _)] = Counter(sorted(map(describe_host, hosts.values()))).most_common(1)
        usable = [worker for worker, host in hosts.items() if describe_host(host) == kind]
        self.host = hosts[usable[0]]
        self._workers = usable if len(usable) < len(replies) else None
        for worker in sorted(replies.keys() - usable):
            reason = f"it is {describe_host(hosts[worker])}, not {kind}" if worker in hosts else replies[worker]
            log.warning("The worker %s is not used: %s", worker, reason)

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[Measurement | None]:
        """Yield cells as they finish, and None after each wait. End early when `stop` is set."""
        groups = group_by_environment(tasks)
        if not any(is_timed(task.cell.recipe) for task in tasks):
            yield from self._measure_groups(groups, stop)
            return
        # Workers may share a machine, so timed cells run one environment at a time.
        for group in groups:
            if not stop.is_set():
                yield from self._measure_groups([group], stop)

    def _measure_groups(self, groups: list[list[Task]], stop: threading.Event) -> Iterator[Measurement | None]:
        waiting = {self._submit(group): group for group in groups}
        last_check = last_seen_workers = time.monotonic()
        try:
            while waiting and not stop.wait(POLL_SECONDS):
                for future in list(waiting):
                    if not future.done():
                        continue
                    measurements = _fetch_measurements(future, waiting[future])
                    if measurements:
                        del waiting[future]
                        yield from measurements
                if waiting and time.monotonic() - last_check > _SECONDS_BETWEEN_WORKER_CHECKS:
                    last_check = time.monotonic()
                    if self._has_workers():
                        last_seen_workers = last_check
                if last_check - last_seen_workers > _SECONDS_WITHOUT_WORKERS:
                    outage = Unavailable("the cluster has no workers left")
                    for group in waiting.values():
                        for task in group:
                            yield record_setup_error(task, outage)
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
        """Send one environment's tasks and their local files to the cluster, and return the future."""
        files = {}
        for task in group:
            for file in task.cell.recipe.local_files:
                files[file] = self._pack(file)
        job = msgspec.msgpack.encode(WorkerJob(group, list(files.items()), describe_host(self.host)))
        return self._client.submit(run_job, job, self._options, pure=False, workers=self._workers)


def _fetch_measurements(future: Any, group: list[Task]) -> list[Measurement]:
    """Return a finished job's measurements, or none if its worker died and Dask is running the job again."""
    try:
        return msgspec.msgpack.decode(future.result(timeout=_SECONDS_TO_FETCH), type=list[Measurement])
    except Exception as error:
        if isinstance(error, TimeoutError) and future.status != "error":
            return []
        if isinstance(error, SetupError):
            reason = error
        else:
            reason = SetupError(f"the cluster lost this cell: {as_setup_error(error).summary}")
        return [record_setup_error(task, reason) for task in group]
