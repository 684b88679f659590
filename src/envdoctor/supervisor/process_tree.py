"""Find, measure and kill the descendants of this process."""

import os
import signal
import time
from contextlib import suppress

from . import libc

_SET_CHILD_SUBREAPER = 36
_PTRACE_CONTINUE = 7
ALL_CHILDREN = 0x40000000 if libc.LINUX else 0
# So many processes at once mostly wait for each other.
_MAX_PROCESSES = 32
_SAMPLES_PER_TIMEOUT = 20


def adopt_orphans() -> None:
    """Become the parent of orphaned descendants, so that a daemon can still be found and killed."""
    if libc.LINUX:
        libc.call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def list_descendants() -> list[int]:
    """Return the ids of all descendants. The list is empty on systems other than Linux."""
    if not libc.LINUX:
        return []
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if not name.isdigit():
            continue
        # The line is "pid (name) state parent ...", and the name may hold any character.
        fields = libc.read(f"/proc/{name}/stat").rpartition(")")[2].split()
        if fields:
            children.setdefault(int(fields[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def memory_in_use() -> int:
    """Return the bytes that the descendants use and that no file backs. Shared pages count once."""
    kilobytes = 0
    for pid in list_descendants():
        usage = libc.read_fields(f"/proc/{pid}/smaps_rollup")
        kilobytes += int(usage.get("Pss_Anon", 0)) + int(usage.get("Pss_Shmem", 0))
    return kilobytes * 1024


def list_threads() -> list[int]:
    """Return the ids of the descendants' threads that have not ended."""
    threads: list[int] = []
    for pid in list_descendants():
        with suppress(OSError):
            threads += map(int, os.listdir(f"/proc/{pid}/task"))
    return [thread for thread in threads if read_state(thread) not in "ZX"]


def is_any_busy() -> bool:
    """Return whether a descendant is running, or is waiting only for a CPU, a disk or the tracer."""
    return any(read_state(thread) in "RDt" for thread in list_threads())


def read_state(thread: int) -> str:
    """Return the letter that `ps` shows for a thread, or X if it has gone."""
    return libc.read(f"/proc/{thread}/stat").rpartition(") ")[2][:1] or "X"


def count_oom_kills() -> int:
    """Return the kernel's count of out-of-memory kills: in this container, or else on the whole machine."""
    paths = ["/proc/vmstat"]
    if os.getpid() == 1:
        paths = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control", *paths]
    for path in paths:
        count = libc.read(path).partition("\noom_kill ")[2].partition("\n")[0]
        if count:
            return int(count)
    return 0


def kill_all(group: int | None = None) -> None:
    """Kill the process group and all descendants, and wait for them to end."""
    if group:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            while _reap_one(os.WNOHANG):
                pass
            # As process 1 of a container, -1 kills all other processes at once, so none can escape by forking.
            targets = [-1] if os.getpid() == 1 else list_descendants()
            survivors = [pid for pid in targets if not _kill(pid)]
            if survivors:
                return  # they belong to another user (as with sudo), and may never end
            _reap_one(0)


def _reap_one(options: int) -> bool:
    """Wait for one event of a child, and return whether there was one."""
    pid, status = os.waitpid(-1, options | ALL_CHILDREN)
    if pid and os.WIFSTOPPED(status):
        # A traced thread stops once more as it ends, even after SIGKILL.
        with suppress(ProcessLookupError):
            libc.call("ptrace", _PTRACE_CONTINUE, pid, 0, 0)
    return bool(pid)


def _kill(pid: int) -> bool:
    """Send SIGKILL. Return False if that is not permitted."""
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


class CpuTimes:
    """Keeps the time that each thread of a step has run, and has waited to run."""

    def __init__(self, timeout: float) -> None:
        self._times: dict[int, tuple[float, float]] = {}
        self._interval = timeout / _SAMPLES_PER_TIMEOUT
        self._next_sample = time.monotonic() + self._interval

    def record(self, *threads: int) -> None:
        """Read the times of threads. One that has gone keeps its last reading."""
        for thread in threads:
            self._times[thread] = max(read_times(thread), self._times.get(thread, (0, 0)))

    def sample(self) -> None:
        """Record all threads, at most once in each interval. Not every thread stops for the tracer as it ends."""
        if time.monotonic() >= self._next_sample:
            self.record(*list_threads())
            self._next_sample = time.monotonic() + self._interval

    def seconds_lost(self, elapsed: float) -> float:
        """Return how much of the elapsed time the step would have saved with the CPUs to itself, at most."""
        if not libc.LINUX or len(list_descendants()) >= _MAX_PROCESSES:
            return 0
        self.record(*list_threads())
        ran = sum(ran for ran, _ in self._times.values())
        waited = sum(waited for _, waited in self._times.values())
        # Threads that fill every CPU wait only for each other.
        return min(waited, elapsed - ran / len(os.sched_getaffinity(0)))


def read_times(thread: int) -> tuple[float, float]:
    """Return the seconds that a thread has run, and has waited to run."""
    ran, waited, *_ = libc.read(f"/proc/{thread}/task/{thread}/schedstat").split() or ("0", "0")
    return int(ran) / 1e9, int(waited) / 1e9
