"""Tell what a thread is doing, from the files under /proc."""

import os
import time
from typing import NamedTuple

from .. import libc, process_tree

# A thread that polls with short sleeps stays well below this share of a CPU.
_BUSY_SHARE = 0.1
_MAX_LOCK_VALUE = 2
_X86_64_CALLS = {
    "read": (0, 19, 275),
    "write": (1, 20),
    "futex": (202,),
    "child": (61, 247),
    "sleep": (35, 230),
    "signal": (34, 128, 130),
    "select": (23, 270),
    "events": (7, 232, 271, 281, 441),
    "socket": (42, 43, 44, 45, 46, 47, 288),
    "file lock": (72, 73),
}
_AARCH64_CALLS = {
    "read": (63, 65, 76),
    "write": (64, 66),
    "futex": (98,),
    "child": (95, 260),
    "sleep": (101, 115),
    "signal": (133, 137),
    "select": (72,),
    "events": (22, 73, 441),
    "socket": (202, 203, 206, 207, 211, 212, 242),
    "file lock": (25, 32),
}
_CALLS = {"x86_64": _X86_64_CALLS, "aarch64": _AARCH64_CALLS}.get(os.uname().machine, {})


class _Sample(NamedTuple):
    state: str
    seconds: float
    seconds_without_cpu: float
    # How many times it has given up the CPU to wait.
    waits: str


class Activity:
    """Compares each thread with what it was when this object was made."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._before = {thread: _sample(thread) for thread in process_tree.list_threads()}

    def read_state(self, thread: int, competitors: int) -> str:
        """Return "stopped", "busy", "running", or what the thread waits for.

        `competitors` is how many threads of its process have run. They may take turns, as Python's do.
        """
        now, before = _sample(thread), self._before.get(thread, _Sample("", 0, 0, ""))
        if now.state == "T":
            return "stopped"
        # On a full machine, a busy thread may get almost no time.
        never_waited = now.state == before.state == "R" and now.waits == before.waits
        elapsed = time.monotonic() - self._started
        available = max(elapsed - (now.seconds_without_cpu - before.seconds_without_cpu), elapsed / 4)
        if never_waited or now.seconds - before.seconds > _BUSY_SHARE * available / max(competitors, 1):
            return "busy"
        return _read_wait(thread) if now.state in "SD" else "running"

    def has_run(self, thread: int) -> bool:
        """Return whether the thread has started or used any CPU time."""
        return self._before.get(thread) != _sample(thread)


def _sample(thread: int) -> _Sample:
    status = libc.read_fields(f"/proc/{thread}/status")
    return _Sample(
        status.get("State", "X"), *process_tree.read_times(thread), status.get("voluntary_ctxt_switches", "")
    )


def _read_wait(thread: int) -> str:
    """Return what the thread's system call waits for."""
    number, *words = libc.read(f"/proc/{thread}/syscall").split() or [""]
    kind = next((kind for kind, numbers in _CALLS.items() if number.isdigit() and int(number) in numbers), "unknown")
    arguments = [int(word, 16) for word in words]
    if kind == "futex":
        # pthread_join waits for as long as a word holds the other thread's id.
        if (
            arguments[2] > _MAX_LOCK_VALUE
            and not arguments[3]
            and os.path.exists(f"/proc/{thread}/task/{arguments[2]}")
        ):
            return "join"
        return "timed lock" if arguments[3] else "lock"
    if kind == "select":
        return "events" if arguments[0] else "sleep"
    if kind in ("read", "write"):
        try:
            target = os.readlink(f"/proc/{thread}/fd/{arguments[0]}")
        except OSError:
            return kind
        if target.startswith("pipe:"):
            return f"pipe {kind}"
        if target.startswith("socket:"):
            return "socket"
    return kind
