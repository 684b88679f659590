"""Supervisors on this machine: one for each thread that is running something."""

import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

import envdoctor.supervisor
from envdoctor.engines.conversation import command, converse
from envdoctor.engines.protocol import Progress
from envdoctor.errors import Setback
from envdoctor.evidence.observed import Observed
from envdoctor.supervisor.protocol import Request

_SECONDS_TO_END = 20


class Supervisors:
    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all: list[subprocess.Popen[bytes]] = []
        self._closed = False
        self._guard = threading.Lock()

    def ask(self, request: Request, progress: Progress | None = None) -> tuple[list[Observed], list[str]]:
        process = self._take()
        assert process.stdin and process.stdout
        try:
            reply = converse(request, partial(_send, process.stdin), process.stdout, progress)
        except BaseException:
            _end(process)
            raise
        self._idle.append(process)
        return reply

    def close(self) -> None:
        with self._guard:
            self._closed = True
        for process in self._all:
            _end(process)

    def _take(self) -> subprocess.Popen[bytes]:
        with self._guard:
            if self._closed:
                raise Setback("the run was stopped")
            if self._idle:
                return self._idle.pop()
            # A session of its own keeps Ctrl-C from reaching a repro, where it would look like a failure.
            start = command(sys.executable, str(Path(envdoctor.supervisor.__file__).parents[1]), once=False)
            self._all.append(
                subprocess.Popen(start, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
            )
            return self._all[-1]


def _send(stream: IO[bytes], data: bytes) -> None:
    stream.write(data)
    stream.flush()


def _end(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    with suppress(OSError):
        process.stdin.close()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
