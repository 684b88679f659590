"""What runs on a Dask worker, with that machine's own engine, cache and index settings."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from msgspec import Struct

from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.engines.protocol import Engine
from envdoctor.errors import Unavailable
from envdoctor.matrix.recipe import FileRef
from envdoctor.results.model import Host
from envdoctor.runner.cells.measure import Task, measure_cell, prepare_environment
from envdoctor.runner.options import RunOptions

_POLL_SECONDS = 0.3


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
    """Measure the cells of an encoded `WorkerJob`, and return the encoded measurements."""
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
        while not ended.wait(_POLL_SECONDS):
            if task.state == "cancelled":
                engine.close()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
