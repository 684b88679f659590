"""Containers that are owned, short-lived and never left behind."""

import os
import socket
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import docker
from docker.utils.socket import STDOUT, frames_iter

from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.protocol import Progress
from envdoctor.engines.supervisor_client import NoReplyError, send_request
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.supervisor.protocol import MAX_TIMEOUTS, Request
from envdoctor.util.fs import content_hash

OWNER = "envdoctor.owner"
_GRACE_SECONDS = 120
_DAY = 86400
_CHUNK = 1 << 20


class Containers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._owner = f"{_machine()}:{os.getpid()}:{os.urandom(4).hex()}"
        self._closed = False

    @contextmanager
    def created(
        self,
        image: str,
        command: list[str],
        *,
        limits: Mapping[str, Any],
        inputs: Mapping[str, Path] | None = None,
        **config: Any,
    ) -> Iterator[str]:
        """`limits` is the host configuration. `inputs` are copied in, as a bind mount fails on a remote engine."""
        api = self._client.api
        self._require_open()
        host_config = api.create_host_config(log_config=docker.types.LogConfig(type="none"), init=False, **limits)
        container: str = api.create_container(
            image, command, entrypoint=[""], labels={OWNER: self._owner}, host_config=host_config, stdin_open=True,
            healthcheck={"test": ["NONE"]}, use_config_proxy=False, **config,
        )["Id"]  # fmt: skip
        finished = False
        try:
            self._require_open()
            if inputs:
                with archive_of(inputs) as archive:
                    api.put_archive(container, "/", archive)
            yield container
            finished = True
        finally:
            if not finished:
                self._remove(container)
            elif not limits.get("auto_remove"):
                # Deleting a build's files takes the engine seconds. `close` waits for it.
                threading.Thread(target=self._remove, args=[container], daemon=True).start()

    @contextmanager
    def started(self, container: str) -> Iterator[Any]:
        """Yields the raw socket of its stdin and output. Closing that closes its stdin."""
        attached = self._client.api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        stream = getattr(attached, "_sock", attached)
        try:
            self._client.api.start(container)
            stream.settimeout(None)
            yield stream
        finally:
            _hang_up(stream)
            attached.close()
            stream.close()

    def ask(self, container: str, request: Request, progress: Progress | None = None) -> list[StepResult]:
        """The supervisor keeps the deadlines; the timer here is for an engine that hangs."""
        complaints = bytearray()
        with self.started(container) as stream:
            seconds = MAX_TIMEOUTS * sum(step["timeout"] for step in request["steps"]) + _GRACE_SECONDS
            timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), _hang_up, [stream])
            timer.daemon = True
            timer.start()
            try:
                return send_request(request, stream.sendall, _lines(stream, complaints), progress)[0]
            except NoReplyError:
                raise NoReplyError(
                    "the container ended without an answer", complaints.decode(errors="replace")
                ) from None
            finally:
                timer.cancel()

    def output_of(self, container: str) -> str:
        with self.started(container) as stream:
            return b"".join(data for _, data in frames_iter(stream, tty=False)).decode(errors="replace")

    def reap_orphans(self) -> None:
        for container in self.orphans():
            self._remove(container)

    def orphans(self) -> Iterator[str]:
        for container in self._client.api.containers(all=True, filters={"label": OWNER}):
            machine, _, rest = container["Labels"][OWNER].partition(":")
            abandoned = container["State"] != "running" and container["Created"] < time.time() - _DAY
            pid = rest.partition(":")[0]
            if pid.isdecimal() and (not _alive(int(pid)) if machine == _machine() else abandoned):
                yield container["Id"]

    def close(self) -> None:
        self._closed = True
        deadline = time.monotonic() + 30
        with suppress(SetupError), engine_errors():
            self._client.hurry()
            own = {"label": f"{OWNER}={self._owner}"}
            while (left := self._client.api.containers(all=True, filters=own)) and time.monotonic() < deadline:
                for container in left:
                    self._remove(container["Id"])
                time.sleep(0.01)

    def _require_open(self) -> None:
        if self._closed:
            raise SetupError("the run was stopped")

    def _remove(self, container: str) -> None:
        with suppress(SetupError), engine_errors(), suppress(docker.errors.NotFound):
            self._client.api.remove_container(container, v=True, force=True)


@contextmanager
def archive_of(inputs: Mapping[str, Path]) -> Iterator[IO[bytes]]:
    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", int(entry.mtime)
        entry.mode |= 0o555 if entry.mode & 0o100 else 0o444
        return entry

    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", copybufsize=_CHUNK) as archive:  # type: ignore[call-overload]
            for name, path in inputs.items():
                archive.add(path, name.lstrip("/"), filter=as_root)
        file.seek(0)
        yield file


def _lines(stream: Any, complaints: bytearray) -> Iterator[bytes]:
    pending = bytearray()
    for channel, data in frames_iter(stream, tty=False):
        if channel != STDOUT:
            complaints += data[: _CHUNK - len(complaints)]
            continue
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            yield from map(bytes, lines)


def _hang_up(stream: Any) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)


def _machine() -> str:
    """Process ids mean something only within one namespace of one machine."""
    namespace = Path("/proc/self/ns/pid")
    return content_hash(socket.gethostname(), str(namespace.readlink()) if namespace.exists() else "")[:12]


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
