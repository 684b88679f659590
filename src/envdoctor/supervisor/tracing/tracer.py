"""Detect the crash of any process of a repro, even if its parent hides it, and record the files that it opens."""

import ctypes
import os
import signal
import struct
import time
from contextlib import suppress
from typing import Any

from .. import libc
from ..process_tree import CpuTimes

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
# By processor: its number in seccomp, and for each system call the positions of its path and of its flags.
_X86_64 = (0xC000003E, {2: (0, 1), 257: (1, 2), 59: (0, None)})
_AARCH64 = (0xC00000B7, {56: (1, 2), 221: (0, None)})
_ARCHITECTURE, _CALLS = {"x86_64": _X86_64, "aarch64": _AARCH64}.get(os.uname().machine, (0, {}))
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _TRACE = 0x7FFF0000, 0x7FF00000
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2
_GET_SYSCALL_INFO = 0x420E
_MAX_PATH = 4096


class Tracer:
    """Follows a process and its descendants with ptrace, and records their crashes."""

    def __init__(self, libraries: str | None, cpu_times: CpuTimes) -> None:
        self.crashes: list[dict[str, Any]] = []
        self.saw_sigkill = False
        self.ptrace_user: str | None = None
        self.cpu_times = cpu_times
        # How long the repro has waited while its stacks were read.
        self.seconds_reading = 0.0
        # The threads that a signal such as SIGSTOP has stopped. /proc shows them as stopped by the tracer.
        self.suspended: set[int] = set()
        # For a process that has the filter of `install_filter`.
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
        if event == _EVENT_SECCOMP and len(self.opened) < _MAX_OPENED and (path := _read_path(thread)):
            self.opened[path] = None
        if event == _EVENT_EXIT:
            self.cpu_times.record(thread)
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


def install_filter() -> None:
    """Make this process and its children stop at each system call that opens a file to read or to run it.

    It is a seccomp filter. Without a tracer, those system calls would fail.
    """
    # Each instruction is a code, how many to skip if true and if false, and a value.
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), (_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, 0)]
    for number, (_, flags) in _CALLS.items():
        body = [(_RETURN, 0, 0, _TRACE), (_RETURN, 0, 0, _ALLOW)]
        if flags is not None:
            body[:0] = [(_LOAD, 0, 0, 16 + 8 * flags), (_IF_ANY_BIT, 1, 0, os.O_WRONLY | os.O_DIRECTORY)]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    with suppress(OSError):
        libc.call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        libc.call("prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _read_path(thread: int) -> str | None:
    """Return the path of the system call at which a thread has stopped, if that is absolute and plain text."""
    info = ctypes.create_string_buffer(88)
    with suppress(OSError, KeyError, ValueError, OverflowError):
        libc.call("ptrace", _GET_SYSCALL_INFO, thread, len(info), ctypes.addressof(info))
        number, *arguments = struct.unpack_from("7Q", info, 24)
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            path = os.pread(memory.fileno(), _MAX_PATH, arguments[_CALLS[number][0]]).partition(b"\0")[0].decode()
        return os.path.normpath(path) if path.startswith("/") else None
    return None
