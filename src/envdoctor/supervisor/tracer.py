"""Sees every process of a repro die, whatever its parent then does. System calls are not stopped."""

import os
import signal
from contextlib import suppress
from typing import Any

from . import libc

CRASH_SIGNALS = {getattr(signal, f"SIG{name}") for name in ("SEGV", "ABRT", "BUS", "ILL", "FPE", "TRAP", "SYS")}
_JOB_CONTROL = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_CONTINUE, _SEIZE, _LISTEN = 7, 0x4206, 0x4208
_FOLLOW_FORKS_AND_THREADS, _DIE_WITH_TRACER = 0x2 | 0x4 | 0x8, 0x100000
_EVENT_STOP = 128
_MAX_DEATHS = 1000
_MAX_STACKS_PER_PROGRAM = 5
_COMM_LENGTH = 15


class Tracer:
    def __init__(self, libraries: str | None) -> None:
        self.deaths: list[dict[str, Any]] = []
        self.saw_sigkill = False
        self._libraries = libraries
        self._dying: dict[int, int] = {}

    def attach(self, pid: int) -> bool:
        if not libc.LINUX:
            return False
        try:
            libc.call("ptrace", _SEIZE, pid, 0, _FOLLOW_FORKS_AND_THREADS | _DIE_WITH_TRACER)
        except OSError:
            return False
        return True

    def stopped(self, thread: int, status: int) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        if not event and number in CRASH_SIGNALS:
            self._struck(thread, number)
        action = _LISTEN if event == _EVENT_STOP and number in _JOB_CONTROL else _CONTINUE
        with suppress(ProcessLookupError):
            libc.call("ptrace", action, thread, 0, 0 if event else number)

    def killed(self, pid: int, number: int) -> None:
        """Untraced, and when seccomp kills, a death comes with no stop before it."""
        self.saw_sigkill |= number == signal.SIGKILL
        name = number in CRASH_SIGNALS and signal.Signals(number).name
        if name and not any(death["signal"] == name for death in self.deaths):
            self.deaths.append({"signal": name})
        self._dying.pop(pid, None)

    def _struck(self, thread: int, number: int) -> None:
        """A signal that is neither handled nor ignored is certain death, and the stack is still there to read."""
        status = libc.fields(f"/proc/{thread}/status")
        if not status or (int(status["SigCgt"], 16) | int(status["SigIgn"], 16)) >> (number - 1) & 1:
            return
        process = int(status["Tgid"])
        if process in self._dying:
            return
        self._dying[process] = number
        program = _program(process)
        earlier = sum(death.get("program") == program for death in self.deaths)
        if earlier < _MAX_STACKS_PER_PROGRAM and len(self.deaths) < _MAX_DEATHS:
            self.deaths.append(
                {"signal": signal.Signals(number).name, "program": program, "frames": self._stack(thread)}
            )

    def _stack(self, thread: int) -> list[dict[str, str | None]]:
        from .stacks import read_stack

        try:
            return read_stack(thread, self._libraries) if self._libraries else []
        except OSError:
            return []


def _program(process: int) -> str:
    """The kernel cuts a name short; the command line has all of it."""
    name = libc.read(f"/proc/{process}/comm").rstrip("\n")
    words = map(os.path.basename, libc.read(f"/proc/{process}/cmdline").split("\0")[:3])
    return next((word for word in words if word.startswith(name)), name) if len(name) == _COMM_LENGTH else name
