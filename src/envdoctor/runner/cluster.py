"""Measure on the workers of a Dask cluster. They share no disk with the client, and only the client writes results."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from envdoctor.engines.choose import opened
from envdoctor.engines.making import Supplies
from envdoctor.errors import EnvdoctorError, Setback, Unavailable
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages.inputs import Inputs
from envdoctor.results.model import Host
from envdoctor.runner.measure import Measured, Task, as_setback, measure, not_measured, prepared
from envdoctor.runner.options import RunOptions
from envdoctor.runner.pool import TICK, by_environment

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 20
_SECONDS_WITHOUT_WORKERS = 60


@contextmanager
def connected(options: RunOptions, inputs: Inputs) -> Iterator["Cluster"]:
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
    def __init__(self, client: Any, options: RunOptions, inputs: Inputs) -> None:
        self._client = client
        self._options = RunOptions(
            engine=options.engine, refresh=options.refresh, no_download=options.settings.no_download
        )
        self._inputs = inputs
        try:
            client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
            hosts: dict[str, Host] = client.run(_host, self._options)
        except Exception as error:
            raise Unavailable(f"The cluster's workers cannot run envdoctor: {error}") from None
        # One grid must not mix platforms.
        [(platform, _)] = Counter((host.os, host.arch) for host in hosts.values()).most_common(1)
        alike = [worker for worker, host in hosts.items() if (host.os, host.arch) == platform]
        self.host = hosts[alike[0]]
        self._workers = alike if len(alike) < len(hosts) else None
        if self._workers:
            log.warning("Using only the %d workers on %s.", len(alike), "/".join(platform))

    def measure(self, tasks: list[Task], stop: threading.Event) -> Iterator[Measured | None]:
        waiting = {self._submit(group): group for group in by_environment(tasks)}
        deserted = 0.0
        try:
            while waiting and not stop.wait(TICK):
                for future in [future for future in waiting if future.done()]:
                    yield from _outcome_of(future, waiting.pop(future))
                deserted = 0 if self._has_workers() else deserted + TICK
                if deserted > _SECONDS_WITHOUT_WORKERS:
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
        files = {file: self._inputs.pack(file) for task in group for file in task.cell.recipe.local_files}
        parcel = msgspec.msgpack.encode((group, list(files.items())))
        return self._client.submit(_measure_environment, parcel, self._options, pure=False, workers=self._workers)


def _outcome_of(future: Any, group: list[Task]) -> list[Measured]:
    try:
        return msgspec.msgpack.decode(future.result(), type=list[Measured])
    except Exception as error:
        setback = (
            error if isinstance(error, Setback) else Setback(f"the cluster lost this cell: {as_setback(error).summary}")
        )
        return [not_measured(task, setback) for task in group]


def _host(options: RunOptions) -> Host:
    with opened(options.engine, Supplies.of(options.settings)) as engine:
        return engine.host


def _measure_environment(parcel: bytes, options: RunOptions) -> bytes:
    tasks, files = msgspec.msgpack.decode(parcel, type=tuple[list[Task], list[tuple[FileRef, bytes]]])
    supplies = Supplies.of(options.settings)
    with opened(options.engine, supplies) as engine:
        for file, packed in files:
            supplies.inputs.unpack(file, packed)
        environment = prepared(engine, supplies.inputs, tasks, lambda _: None)
        return msgspec.msgpack.encode([measure(engine, supplies.inputs, environment, task) for task in tasks])
