"""Start supervisors, send them requests, and read their replies."""

import logging
import subprocess
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import msgspec

import envdoctor.supervisor
from envdoctor.errors import SetupError, Unavailable
from envdoctor.evidence.model import StepResult
from envdoctor.packages.programs import read_own_variables
from envdoctor.privacy.redaction import redact
from envdoctor.supervisor.protocol import Request

SUPERVISOR_PARENT = str(Path(envdoctor.supervisor.__file__).parents[1])
_Progress = Callable[[str], None]
log = logging.getLogger(__name__)

_STOP_TIMEOUT = 20
_FIRST_SUPERVISORS = 2
# Supervisors that were started before their pool.
_early: list[subprocess.Popen[bytes]] = []


class Reply(msgspec.Struct):
    """One line from the supervisor: a progress message, an error, or the final result."""

    steps: list[StepResult] = []
    missing_isolation: list[str] = []
    hit_process_limit: bool = False
    machine: dict[str, str] = {}
    # The variables that name a locale or a time zone that is not installed.
    missing_data: dict[str, str] = {}
    read_files: list[str] | None = None
    # Why a machine setting could not be applied.
    refusal: str | None = None
    progress: str | None = None
    error: str | None = None


class NoReplyError(SetupError):
    """The supervisor ended before it replied."""


def supervisor_command(python: str, parent: str, *, once: bool) -> list[str]:
    """Return the command that starts a supervisor. `parent` is the folder that holds its package."""
    return python_command(python, parent, f"from supervisor.main import serve; serve(once={once})")


def python_command(python: str, parent: str, code: str) -> list[str]:
    """Return a command that runs code which imports the supervisor's package from `parent`.

    Python runs in isolated mode, so the environment's own settings do not affect it.
    """
    return [python, "-I", "-S", "-X", "utf8", "-c", f"import sys; sys.path.append({parent!r}); {code}"]


def send_request(
    request: Request, send: Callable[[bytes], object], lines: Iterable[bytes], progress: _Progress | None = None
) -> Reply:
    """Send a request, and return the final reply."""
    _log_request(request)
    try:
        send(msgspec.json.encode(request) + b"\n")
        for line in lines:
            reply = msgspec.json.decode(line, type=Reply)
            if reply.error is not None:
                raise SetupError(redact(reply.error))
            if reply.refusal:
                raise Unavailable(reply.refusal)
            if reply.progress is None:
                return reply
            if progress and reply.progress:
                progress(redact(reply.progress))
    except (OSError, ValueError):
        pass  # a broken pipe or half a line: the supervisor has gone
    raise NoReplyError("the supervisor (the process that watches the repro) ended without a reply")


class SupervisorPool:
    """Starts one supervisor for each thread that is running something, and reuses idle ones."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._lock = threading.Lock()

    def send(self, request: Request, progress: _Progress | None = None) -> Reply:
        """Send a request to an idle supervisor, and return its reply."""
        process = self._acquire()
        assert process.stdin and process.stdout
        try:
            reply = send_request(request, partial(_send, process.stdin), process.stdout, progress)
        except BaseException:
            process.stdout.close()
            _stop([process])
            with self._lock:
                self._all.discard(process)
            raise
        self._idle.append(process)
        return reply

    def close(self) -> None:
        """Stop all supervisors, and refuse further requests."""
        with self._lock:
            self._closed = True
            processes = list(self._all)
        _stop(processes)
        for process in self._idle:
            assert process.stdout
            process.stdout.close()

    def prestart(self) -> None:
        """Have supervisors ready for the first requests."""
        self._idle += [self._acquire() for _ in range(_FIRST_SUPERVISORS)]

    def _acquire(self) -> subprocess.Popen[bytes]:
        """Return an idle supervisor, or start a new one."""
        with self._lock:
            if self._closed:
                raise SetupError("the run was stopped")
            if self._idle:
                return self._idle.pop()
            process = _early.pop() if _early else _start()
            self._all.add(process)
            return process


@contextmanager
def start_early() -> Iterator[None]:
    """Start the next pool's first supervisors now. They then load on another CPU while this process imports."""
    _early.extend(_start() for _ in range(_FIRST_SUPERVISORS))
    try:
        yield
    finally:
        while _early:
            _early.pop().communicate()


def _start() -> subprocess.Popen[bytes]:
    command = supervisor_command(sys.executable, SUPERVISOR_PARENT, once=False)
    # A session of its own keeps Ctrl-C from reaching a repro, where it would look like a failure.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=read_own_variables(), start_new_session=True
    )


def _send(stream: IO[bytes], data: bytes) -> None:
    stream.write(data)
    stream.flush()


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    """Close each supervisor's stdin and wait for it to exit. Kill it if it takes too long."""
    for process in processes:
        assert process.stdin
        with suppress(OSError):
            process.stdin.close()
    for process in processes:
        try:
            process.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()


def _log_request(request: Request) -> None:
    """Log each script of a request. Its variables are never logged, since they hold credentials."""
    if not log.isEnabledFor(logging.DEBUG):
        return
    for step in request["steps"]:
        # Redact before indenting, which would change a credential that spans lines.
        script = redact(step["script"]).strip()
        log.debug("Running script:\n%s", textwrap.indent(script, "    "))
