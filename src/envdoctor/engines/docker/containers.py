"""Create, start, save and remove containers. Each is labeled with its owner, so that none is left behind."""

import os
import socket
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import docker
from docker.utils.socket import STDOUT, frames_iter

from envdoctor.engines.common import Progress
from envdoctor.engines.docker.client import SHORT_TIMEOUT, Client, engine_errors
from envdoctor.engines.supervisor_client import NoReplyError, Reply, send_request
from envdoctor.errors import SetupError
from envdoctor.packages.programs import log_operation
from envdoctor.supervisor.protocol import MAX_TIMEOUTS, Request
from envdoctor.util.clock import format_duration
from envdoctor.util.fs import content_hash

OWNER = "envdoctor.owner"
LAYERS = "localhost/envdoctor/layer"
IMAGE_LABEL = "envdoctor.image"
_GRACE_SECONDS = 120
_PING_SECONDS = 30
_DAY = 86400
_CHUNK = 1 << 20


class Containers:
    """Manages the containers of one run."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._owner = f"{_machine_id()}:{os.getpid()}:{os.urandom(4).hex()}"
        self._closed = False

    @contextmanager
    def create(
        self,
        image: str,
        command: list[str],
        host_options: Mapping[str, Any] = {},
        inputs: Mapping[str, Path] = {},
        **config: Any,
    ) -> Iterator[str]:
        """Create a container, yield its id, and remove it afterwards.

        `host_options` go into Docker's host configuration. By default there is no network. `inputs` are copied in,
        since a bind mount fails on a remote engine.
        """
        api = self.client.api
        self._require_open()
        host_options = {"network_mode": "none", **host_options}
        host_config = api.create_host_config(log_config=docker.types.LogConfig(type="none"), init=False, **host_options)
        container: str = api.create_container(
            image, command, entrypoint=[""], labels={OWNER: self._owner}, host_config=host_config, stdin_open=True,
            healthcheck={"test": ["NONE"]}, use_config_proxy=False, **config,
        )["Id"]  # fmt: skip
        log_operation(f"Creating container {container[:12]} from {image}: {' '.join(command)}")
        finished = False
        try:
            self._require_open()
            if inputs:
                with create_archive(inputs) as archive:
                    api.put_archive(container, "/", archive)
            yield container
            finished = True
        finally:
            if not finished:
                self._remove(container)
            elif not host_options.get("auto_remove"):
                # Deleting a build's files takes the engine seconds. `close` waits for it.
                threading.Thread(target=self._remove, args=[container], daemon=True).start()

    @contextmanager
    def start(self, container: str) -> Iterator[Any]:
        """Start a container, and yield the raw socket of its stdin and output. Its stdin is closed afterwards."""
        attached = self.client.api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        stream = getattr(attached, "_sock", attached)
        try:
            self.client.api.start(container)
            stream.settimeout(None)
            yield stream
        finally:
            _disconnect(stream)
            # Python 3.13 prints a traceback for a response that is collected after its socket was closed.
            getattr(attached, "_response", attached).close()
            stream.close()

    def send(self, container: str, request: Request, progress: Progress | None = None) -> Reply:
        """Start a container that runs a supervisor, send it the request, and return its reply.

        The supervisor enforces the timeouts. The limit here is for a container that hangs.
        """
        stderr = bytearray()
        seconds = MAX_TIMEOUTS * sum(step["timeout"] for step in request["steps"]) + _GRACE_SECONDS
        with self.start(container) as stream, self._watch(stream, seconds):
            try:
                return send_request(request, stream.sendall, _read_lines(stream, stderr), progress)
            except NoReplyError:
                raise NoReplyError("the container ended without a reply", stderr.decode(errors="replace")) from None

    def read_output(self, container: str, seconds: float = _GRACE_SECONDS) -> str:
        """Start a container, and return all its output."""
        with self.start(container) as stream, self._watch(stream, seconds):
            return b"".join(data for _, data in frames_iter(stream, tty=False)).decode(errors="replace")

    @contextmanager
    def download(self, container: str, path: str) -> Iterator[tarfile.TarFile]:
        """Yield an archive of a file or a folder of a container."""
        with tempfile.TemporaryFile() as file:
            file.writelines(self.client.api.get_archive(container, path)[0])
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                yield archive

    def commit(self, container: str, changes: Sequence[str] = ()) -> str:
        """Save a container in which nothing runs as an image, and return its id. `changes` are Dockerfile lines."""
        log_operation(f"Committing container {container[:12]}")
        changes = ['CMD ["bash"]', f'LABEL {OWNER}="" {IMAGE_LABEL}=1', *changes]
        return str(self.client.api.commit(container, message=IMAGE_LABEL, changes=changes, pause=False)["Id"])

    def copy_image(self, image: str, changes: Sequence[str] = (), platform: str | None = None) -> str:
        """Return the id of a new image with the same files, for one platform only."""
        with self.create(image, ["bash"], platform=platform) as container:
            return self.commit(container, changes)

    def remove_orphans(self) -> None:
        """Remove the containers that dead runs left behind."""
        for container in self.list_orphans():
            self._remove(container)

    def list_orphans(self) -> Iterator[str]:
        """Yield the ids of containers whose run has ended."""
        for container in self.client.api.containers(all=True, filters={"label": OWNER}):
            machine, _, rest = container["Labels"][OWNER].partition(":")
            pid = rest.partition(":")[0]
            if not pid.isdecimal():
                continue
            if machine == _machine_id():
                is_orphan = not _is_alive(int(pid))
            else:
                # A process on another machine cannot be checked, so go by the container's age.
                is_orphan = container["State"] != "running" and container["Created"] < time.time() - _DAY
            if is_orphan:
                yield container["Id"]

    def close(self) -> None:
        """Remove all of this run's containers, and refuse to create more."""
        self._closed = True
        deadline = time.monotonic() + 30
        with suppress(SetupError), engine_errors():
            self.client.timeout = SHORT_TIMEOUT  # a hanging engine must not delay the exit
            own = {"label": f"{OWNER}={self._owner}"}
            while time.monotonic() < deadline:
                remaining = self.client.api.containers(all=True, filters=own)
                if not remaining:
                    break
                for container in remaining:
                    self._remove(container["Id"])
                time.sleep(0.01)

    @contextmanager
    def _watch(self, stream: Any, seconds: float) -> Iterator[None]:
        """Disconnect the stream and raise SetupError if the time runs out, or if the engine stalls before that."""
        deadline = time.monotonic() + seconds
        ended = threading.Event()
        failures: list[SetupError] = []

        def watch() -> None:
            try:
                while not ended.wait(min(_PING_SECONDS, seconds)):
                    with engine_errors():
                        self.client.api.ping()
                    if time.monotonic() >= deadline:
                        raise SetupError(f"a container gave no reply within {format_duration(seconds)}")
            except SetupError as error:
                failures.append(error)
                _disconnect(stream)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            if failures:
                raise failures[0]

    def _require_open(self) -> None:
        if self._closed:
            raise SetupError("the run was stopped")

    def _remove(self, container: str) -> None:
        with suppress(SetupError), engine_errors(), suppress(docker.errors.NotFound):
            self.client.api.remove_container(container, v=True, force=True)


@contextmanager
def create_archive(inputs: Mapping[str, Path]) -> Iterator[IO[bytes]]:
    """Yield a tar file of the inputs, owned by root and readable by everyone."""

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


def _read_lines(stream: Any, stderr: bytearray) -> Iterator[bytes]:
    """Yield the lines of the container's stdout, and collect the start of its stderr in `stderr`."""
    pending = bytearray()
    for channel, data in frames_iter(stream, tty=False):
        if channel != STDOUT:
            stderr += data[: _CHUNK - len(stderr)]
            continue
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            yield from map(bytes, lines)


def _disconnect(stream: Any) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)


def _machine_id() -> str:
    """Return an id of this machine and PID namespace. A process id has a meaning only within these."""
    namespace = Path("/proc/self/ns/pid")
    return content_hash(socket.gethostname(), str(namespace.readlink()) if namespace.exists() else "")[:12]


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
