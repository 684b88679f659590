"""Detect the crash of any process of a repro, even if its parent hides it."""

import ctypes
import os
import signal
import time
from contextlib import suppress
from typing import Any

from .. import libc
from .cpu_time import CpuTimes
from .opened import read_path

CRASH_SIGNALS = {getattr(signal, f"SIG{name}") for name in ("SEGV", "ABRT", "BUS", "ILL", "FPE", "TRAP", "SYS")}
_JOB_CONTROL = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_CONTINUE, _GET_EVENT_MESSAGE, _SEIZE, _LISTEN = 7, 0x4201, 0x4206, 0x4208
_FOLLOW_FORKS_AND_THREADS, _STOP_AT_EXIT, _DIE_WITH_TRACER = 0x2 | 0x4 | 0x8, 0x40, 0x100000
_STOP_FOR_SECCOMP = 0x80
_EVENT_EXIT, _EVENT_SECCOMP, _EVENT_STOP = 6, 7, 128
_MAX_OPENED = 100_000
_MAX_CRASHES = 1000
_MAX_STACKS_PER_PROGRAM = 5
_COMM_LENGTH = 15
_DEBUGGERS = {"gdb", "gdb-multiarch", "gdbserver", "lldb", "lldb-server", "strace", "ltrace", "rr", "dlv", "proot"}
# AddressSanitizer reserves 20 TiB of addresses on x86-64, which shows it even when it is linked statically.
_SANITIZER_KILOBYTES = range(16 << 30, 32 << 30)
_FULL_SHM_BYTES = 1 << 20


class Tracer:
    """Follows a process and its descendants with ptrace, and records their crashes."""

    def __init__(self, libraries: str | None) -> None:
        self.crashes: list[dict[str, Any]] = []
        self.saw_sigkill = False
        self.ptrace_user: str | None = None
        self.cpu_times = CpuTimes()
        # How long the repro has waited while its stacks were read.
        self.seconds_reading = 0.0
        # The threads that a signal such as SIGSTOP has stopped. /proc shows them as stopped by the tracer.
        self.suspended: set[int] = set()
        # For a process that has the filter of `opened`.
        self.opened: dict[str, None] = {}
        self._libraries = libraries
        self._dying: dict[int, int] = {}
        # Where /proc does not show a process's handlers, as on gVisor: how many crash signals it got, and the last.
        self._signalled: dict[int, tuple[int, dict[str, Any]]] = {}

    def attach(self, pid: int, *, list_opened: bool = False) -> bool:
        """Start tracing a process. Return False if ptrace is not available."""
        if not libc.LINUX:
            return False
        options = _FOLLOW_FORKS_AND_THREADS | _STOP_AT_EXIT | _DIE_WITH_TRACER | _STOP_FOR_SECCOMP * list_opened
        try:
            libc.call("ptrace", _SEIZE, pid, 0, options)
        except OSError:
            return False
        return True

    def on_stop(self, thread: int, status: int) -> None:
        """Record a crash signal if the thread stopped for one, and let the thread continue."""
        event, number = status >> 16, os.WSTOPSIG(status)
        if not event and number in CRASH_SIGNALS:
            started = time.monotonic()
            self._on_fatal_signal(thread, number)
            self.seconds_reading += time.monotonic() - started
        if event == _EVENT_SECCOMP and len(self.opened) < _MAX_OPENED and (path := read_path(thread)):
            self.opened[path] = None
        if event == _EVENT_EXIT:
            self.cpu_times.add_ending_thread(thread)
            self.ptrace_user = self.ptrace_user or _identify_ptrace_user(thread)
        action = _LISTEN if event == _EVENT_STOP and number in _JOB_CONTROL else _CONTINUE
        if action == _LISTEN:
            self.suspended.add(thread)
        else:
            self.suspended.discard(thread)
        with suppress(ProcessLookupError):
            libc.call("ptrace", action, thread, 0, 0 if event else number)

    def on_kill(self, pid: int, number: int) -> None:
        """Record that a signal killed a process.

        Without tracing, or when seccomp kills it, this is the only sign of a crash.
        """
        last = self._signalled.pop(pid, (0, None))[1]
        if number == signal.SIGKILL:
            self.saw_sigkill = True
        if number in CRASH_SIGNALS:
            name = signal.Signals(number).name
            if last and last["signal"] == name and len(self.crashes) < _MAX_CRASHES:
                # Its threads were killed first.
                self.crashes = [crash for crash in self.crashes if "program" in crash or crash["signal"] != name]
                self.crashes.append(last)
            if not any(crash["signal"] == name for crash in self.crashes):
                self.crashes.append(_describe_signal(number))
        self._dying.pop(pid, None)

    def _on_fatal_signal(self, thread: int, number: int) -> None:
        """Record a crash and its stack, unless the process handles or ignores the signal."""
        status = libc.read_fields(f"/proc/{thread}/status")
        if not status:
            return
        process = int(status.get("Tgid", thread))
        if "SigCgt" not in status:
            # It counts only if the process dies of it. A Java virtual machine handles thousands.
            count = self._signalled.get(process, (0,))[0]
            frames = self._read_stack(thread) if count < _MAX_STACKS_PER_PROGRAM else []
            crash = _describe_signal(number) | {"program": read_program_name(process), "frames": frames}
            self._signalled[process] = count + 1, crash
            return
        handled_or_ignored = int(status["SigCgt"], 16) | int(status.get("SigIgn", "0"), 16)
        if handled_or_ignored & (1 << (number - 1)):
            return
        if process in self._dying:
            return
        self._dying[process] = number
        program = read_program_name(process)
        earlier = sum(crash.get("program") == program for crash in self.crashes)
        if earlier < _MAX_STACKS_PER_PROGRAM and len(self.crashes) < _MAX_CRASHES:
            self.crashes.append(_describe_signal(number) | {"program": program, "frames": self._read_stack(thread)})

    def _read_stack(self, thread: int) -> list[dict[str, Any]]:
        from .stacks import open_process

        if self._libraries:
            with suppress(OSError), open_process(thread, self._libraries) as reader:
                return reader.describe_frames(reader.read_addresses(thread))
        return []


def _describe_signal(number: int) -> dict[str, Any]:
    """Return the fields of a crash that do not depend on its process."""
    crash: dict[str, Any] = {"signal": signal.Signals(number).name}
    if number == signal.SIGBUS:
        # Look now, since the memory may be freed when the process ends.
        with suppress(OSError):
            space = os.statvfs("/dev/shm")
            free, size = space.f_bavail * space.f_frsize, space.f_blocks * space.f_frsize
            crash["shm_full"] = free < min(_FULL_SHM_BYTES, size / 100)
    return crash


def _identify_ptrace_user(thread: int) -> str | None:
    """Return the name of an ending program if it is a debugger, or if it failed and has a leak checker."""
    name = libc.read(f"/proc/{thread}/comm").rstrip("\n")
    if name in _DEBUGGERS:
        return name
    status = ctypes.c_ulong()
    with suppress(ProcessLookupError):
        libc.call("ptrace", _GET_EVENT_MESSAGE, thread, 0, ctypes.addressof(status))
    if not status.value >> 8 or "detect_leaks=0" in libc.read(f"/proc/{thread}/environ"):
        return None
    mapped = libc.read(f"/proc/{thread}/maps")
    kilobytes = int(libc.read_fields(f"/proc/{thread}/status").get("VmSize", 0))
    if "/libasan." in mapped or "/liblsan." in mapped or kilobytes in _SANITIZER_KILOBYTES:
        return "LeakSanitizer"
    return None


def read_program_name(process: int) -> str:
    """Return the program's name. If the kernel has shortened it, take the full name from the command line."""
    name = libc.read(f"/proc/{process}/comm").rstrip("\n")
    if len(name) == _COMM_LENGTH:
        for word in libc.read(f"/proc/{process}/cmdline").split("\0")[:3]:
            full_name = os.path.basename(word)
            if full_name.startswith(name):
                return full_name
    return name
