"""A pool of supervisor processes on this machine."""

import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import envdoctor.supervisor
from envdoctor.engines.protocol import Progress
from envdoctor.engines.supervisor_client import Reply, send_request, supervisor_command
from envdoctor.errors import SetupError
from envdoctor.supervisor.protocol import Request
from envdoctor.util.programs import read_own_variables

SUPERVISOR_PARENT = str(Path(envdoctor.supervisor.__file__).parents[1])
_STOP_TIMEOUT = 20


class SupervisorPool:
    """Starts one supervisor for each thread that is running something, and reuses idle ones."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._lock = threading.Lock()

    def send(self, request: Request, progress: Progress | None = None) -> Reply:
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
        """Start two supervisors now, so that they are ready for the first requests."""
        self._idle += [self._acquire(), self._acquire()]

    def _acquire(self) -> subprocess.Popen[bytes]:
        """Return an idle supervisor, or start a new one."""
        with self._lock:
            if self._closed:
                raise SetupError("the run was stopped")
            if self._idle:
                return self._idle.pop()
            # A session of its own keeps Ctrl-C from reaching a repro, where it would look like a failure.
            start = supervisor_command(sys.executable, SUPERVISOR_PARENT, once=False)
            process = subprocess.Popen(
                start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=read_own_variables(), start_new_session=True
            )
            self._all.add(process)
            return process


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
