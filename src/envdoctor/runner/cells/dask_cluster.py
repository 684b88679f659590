"""Measure cells on a Dask cluster. The workers share no disk with the client, which writes the results."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import msgspec
from msgspec import Struct

from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Engine, Resolvers
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable
from envdoctor.evidence.samples import is_timed
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.network import call_with_limit
from envdoctor.results.model import Host
from envdoctor.runner.cells.measure import (
    MeasuredCell,
    Task,
    as_setup_error,
    measure_cell,
    prepare_environment,
    record_setup_error,
)
from envdoctor.runner.cells.pool import POLL_SECONDS, group_by_environment
from envdoctor.runner.options import RunOptions

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 20
_SECONDS_WITHOUT_WORKERS = 60
_SECONDS_BETWEEN_WORKER_CHECKS = 2
_SECONDS_TO_FETCH = 10
_SECONDS_TO_REPLY = 10


@contextmanager
def connect_to_cluster(options: RunOptions, file_cache: FileCache) -> Iterator["Cluster"]:
    """Connect to the scheduler that --scheduler names."""
    try:
        from distributed import Client
    except ImportError:
        raise EnvdoctorError(
            '--scheduler needs the "dask" extra: pip install ".[dask]" in envdoctor\'s folder.'
        ) from None
    connect = partial(Client, options.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    try:
        # Dask's own timeout ends when the connection is accepted.
        client: Any = call_with_limit(connect, _CONNECT_SECONDS + _SECONDS_TO_REPLY)
    except (OSError, ValueError) as error:
        reason = str(error) or "the connection was accepted, but nothing came back"
        advice = "Check the address that `dask scheduler` prints, or restart it."
        raise Unavailable(f"No Dask scheduler replies at {options.scheduler}: {reason}. {advice}") from None
    try:
        yield Cluster(client, options, file_cache)
    finally:
        with suppress(TimeoutError):
            client.close(timeout=_SECONDS_TO_REPLY)


def _call(client: Any, seconds: float, method: Any, *arguments: Any, **options: Any) -> Any:
    """Call a method of the client, or raise TimeoutError. By itself, Dask waits for ever for a stalled process."""
    return client.sync(method, *arguments, callback_timeout=seconds, **options)


class Cluster:
    """An `Executor` that sends each environment's cells to one Dask worker."""

    def __init__(self, client: Any, options: RunOptions, file_cache: FileCache) -> None:
        self._client = client
        self._options = RunOptions(
            engine=options.engine, refresh=options.refresh, no_download=options.settings.no_download
        )
        self._pack = cache(file_cache.pack)
        try:
            _call(client, _SECONDS_WITHOUT_WORKERS, client.wait_for_workers, 1)
            replies: dict[str, Host | Exception] = _call(
                client, _SECONDS_WITHOUT_WORKERS, client.run, get_worker_host, self._options, on_error="return"
            )
        except TimeoutError:
            raise Unavailable(
                f"The cluster has no worker, or one did not answer within {_SECONDS_WITHOUT_WORKERS} s. "
                "Start a worker with `dask worker`, or restart the one that has stalled."
            ) from None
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

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[MeasuredCell | None]:
        """Yield cells as they finish, and None after each wait. End early when `stop` is set."""
        groups = group_by_environment(tasks)
        # Workers may share a machine, so timed cells run one environment at a time.
        batches = [[group] for group in groups] if any(is_timed(task.cell.recipe) for task in tasks) else [groups]
        for batch in batches:
            if not stop.is_set():
                yield from self._measure_groups(batch, stop)

    def _measure_groups(self, groups: list[list[Task]], stop: threading.Event) -> Iterator[MeasuredCell | None]:
        waiting = {self._submit(group): group for group in groups}
        last_check = last_seen_workers = time.monotonic()
        outage = None
        try:
            while waiting and not stop.wait(POLL_SECONDS):
                for future in list(waiting):
                    if future.done() and (measurements := _fetch_measurements(future, waiting[future])):
                        del waiting[future]
                        yield from measurements
                if waiting and time.monotonic() - last_check > _SECONDS_BETWEEN_WORKER_CHECKS:
                    outage = self._find_outage()
                    last_check = time.monotonic()
                    if not outage:
                        last_seen_workers = last_check
                if outage and last_check - last_seen_workers > _SECONDS_WITHOUT_WORKERS:
                    for group in waiting.values():
                        for task in group:
                            yield record_setup_error(task, outage)
                    return
                yield None
        finally:
            with suppress(Exception):
                _call(self._client, _SECONDS_TO_REPLY, self._client.cancel, list(waiting))

    def _find_outage(self) -> Unavailable | None:
        """Return why the cluster cannot measure anything just now, or None if it can."""
        try:
            workers = _call(self._client, _SECONDS_TO_REPLY, self._client.nthreads, self._workers)
        except Exception:
            return Unavailable("the Dask scheduler stopped answering; restart it, and use --rerun-failed")
        return None if workers else Unavailable("the cluster has no workers left")

    def _submit(self, group: list[Task]) -> Any:
        """Send one environment's tasks and their local files to the cluster, and return the future."""
        files = {file: self._pack(file) for task in group for file in task.cell.recipe.local_files}
        job = msgspec.msgpack.encode(WorkerJob(group, list(files.items()), describe_host(self.host)))
        return self._client.submit(run_job, job, self._options, pure=False, workers=self._workers)


def _fetch_measurements(future: Any, group: list[Task]) -> list[MeasuredCell]:
    """Return a finished job's measurements, or none if its worker died and Dask is running the job again."""
    try:
        return msgspec.msgpack.decode(future.result(timeout=_SECONDS_TO_FETCH), type=list[MeasuredCell])
    except Exception as error:
        if isinstance(error, TimeoutError) and future.status != "error":
            return []
        reason = as_setup_error(error)
        if reason is not error:
            reason = SetupError(f"the cluster lost this cell: {reason.summary}")
        return [record_setup_error(task, reason) for task in group]


class WorkerJob(Struct, frozen=True):
    """One environment's cells, the content of their local files, and the kind of machine that they are for."""

    tasks: list[Task]
    files: list[tuple[FileRef, bytes]]
    kind: str


def describe_host(host: Host) -> str:
    """Describe the platform and the type of engine. All workers of a run must have the same description."""
    engine = "the local engine" if host.engine == "local" else "a container engine"
    return f"{host.os}/{host.arch} with {engine}"


def get_worker_host(options: RunOptions) -> Host:
    """Open this worker's engine and return its host."""
    with open_engine(options.engine, Resolvers.create(options.settings)) as engine:
        return engine.host


def run_job(packed: bytes, options: RunOptions) -> bytes:
    """Measure an encoded `WorkerJob` with the worker's own engine, cache and index settings. Return encoded results."""
    job = msgspec.msgpack.decode(packed, type=WorkerJob)
    resolvers = Resolvers.create(options.settings)
    with open_engine(options.engine, resolvers) as engine, _close_if_cancelled(engine):
        if describe_host(engine.host) != job.kind:
            raise Unavailable(f"a worker on {describe_host(engine.host)} joined a run on {job.kind}")
        for file, content in job.files:
            resolvers.files.unpack(file, content)
        environment = prepare_environment(engine, resolvers.files, job.tasks, lambda _: None)
        measurements = [measure_cell(engine, resolvers.files, environment, task) for task in job.tasks]
        return msgspec.msgpack.encode(measurements)


@contextmanager
def _close_if_cancelled(engine: Engine) -> Iterator[None]:
    """Close the engine if the task is cancelled. Dask itself would leave the repro running after Ctrl-C."""
    from distributed import get_worker

    worker: Any = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            if task.state == "cancelled":
                engine.close()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
