"""Supervisors on this machine: one for each thread that is running something."""

import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import envdoctor.supervisor
from envdoctor.engines.protocol import Progress
from envdoctor.engines.supervisor_client import send_request, supervisor_command
from envdoctor.errors import SetupError
from envdoctor.evidence.model import StepResult
from envdoctor.supervisor.protocol import Request

_SECONDS_TO_END = 20


class SupervisorPool:
    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: set[subprocess.Popen[bytes]] = set()
        self._closed = False
        self._guard = threading.Lock()

    def ask(self, request: Request, progress: Progress | None = None) -> tuple[list[StepResult], list[str]]:
        process = self._take()
        assert process.stdin and process.stdout
        try:
            reply = send_request(request, partial(_send, process.stdin), process.stdout, progress)
        except BaseException:
            process.stdout.close()
            _end([process])
            with self._guard:
                self._all.discard(process)
            raise
        self._idle.append(process)
        return reply

    def close(self) -> None:
        with self._guard:
            self._closed = True
            processes = list(self._all)
        _end(processes)
        for process in self._idle:
            assert process.stdout
            process.stdout.close()

    def start_one(self) -> None:
        """Ahead of the first request, so that it starts up while envdoctor still does."""
        self._idle.append(self._take())

    def _take(self) -> subprocess.Popen[bytes]:
        with self._guard:
            if self._closed:
                raise SetupError("the run was stopped")
            if self._idle:
                return self._idle.pop()
            # A session of its own keeps Ctrl-C from reaching a repro, where it would look like a failure.
            start = supervisor_command(sys.executable, str(Path(envdoctor.supervisor.__file__).parents[1]), once=False)
            process = subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
            self._all.add(process)
            return process


def _send(stream: IO[bytes], data: bytes) -> None:
    stream.write(data)
    stream.flush()


def _end(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        assert process.stdin
        with suppress(OSError):
            process.stdin.close()
    for process in processes:
        try:
            process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            process.kill()
