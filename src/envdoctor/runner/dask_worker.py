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
from envdoctor.runner.measure import Task, measure_cell, prepare_environment
from envdoctor.runner.options import RunOptions

_SECONDS_BETWEEN_LOOKS = 0.3


class WorkerJob(Struct, frozen=True):
    """One environment's cells, the content of their local files, and the kind of machine that they are for."""

    tasks: list[Task]
    files: list[tuple[FileRef, bytes]]
    kind: str


def kind_of(host: Host) -> str:
    return f"{host.os}/{host.arch} with {'the local' if host.engine == 'local' else 'a container'} engine"


def get_worker_host(options: RunOptions) -> Host:
    with open_engine(options.engine, Resolvers.of(options.settings)) as engine:
        return engine.host


def run_job(packed: bytes, options: RunOptions) -> bytes:
    parcel = msgspec.msgpack.decode(packed, type=WorkerJob)
    resolvers = Resolvers.of(options.settings)
    with open_engine(options.engine, resolvers) as engine, _closed_if_cancelled(engine):
        if kind_of(engine.host) != parcel.kind:
            raise Unavailable(f"a worker on {kind_of(engine.host)} joined a run on {parcel.kind}")
        for file, content in parcel.files:
            resolvers.inputs.unpack(file, content)
        environment = prepare_environment(engine, resolvers.inputs, parcel.tasks, lambda _: None)
        return msgspec.msgpack.encode(
            [measure_cell(engine, resolvers.inputs, environment, task) for task in parcel.tasks]
        )


@contextmanager
def _closed_if_cancelled(engine: Engine) -> Iterator[None]:
    """Dask lets a cancelled task run on, so a repro would outlive the client's Ctrl-C."""
    from distributed import get_worker

    worker: Any = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            if task.state == "cancelled":
                engine.close()
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
