"""Find, measure and kill the descendants of this process."""

import os
import signal
from contextlib import suppress

from . import libc

_SET_CHILD_SUBREAPER = 36
_MAX_QUEUED_PROCESSES = 32
ALL_CHILDREN = 0x40000000 if libc.LINUX else 0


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


def seconds_queued() -> float:
    """Return the longest time that a descendant has waited for a CPU.

    It is 0 with 32 or more processes, since these mostly wait for each other.
    """
    pids = list_descendants()
    if len(pids) >= _MAX_QUEUED_PROCESSES:
        return 0
    nanoseconds = 0
    for pid in pids:
        times = libc.read(f"/proc/{pid}/schedstat").split()
        if times:
            nanoseconds = max(nanoseconds, int(times[1]))
    return nanoseconds / 1e9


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
            while os.waitpid(-1, os.WNOHANG | ALL_CHILDREN)[0]:
                pass
            # As process 1 of a container, -1 kills all other processes at once, so none can escape by forking.
            targets = [-1] if os.getpid() == 1 else list_descendants()
            survivors = [pid for pid in targets if not _kill(pid)]
            if survivors:
                return  # they belong to another user (as with sudo), and may never end
            os.waitpid(-1, ALL_CHILDREN)


def _kill(pid: int) -> bool:
    """Send SIGKILL. Return False if that is not permitted."""
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True
