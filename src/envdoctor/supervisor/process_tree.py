"""Every process under this one: find them, weigh them, end them."""

import os
import signal
from contextlib import suppress

from . import libc

_SET_CHILD_SUBREAPER = 36
_CROWD = 32
ALL_CHILDREN = 0x40000000 if libc.LINUX else 0


def adopt_orphans() -> None:
    """A daemon that leaves its parent then stays among this process's descendants."""
    if libc.LINUX:
        libc.call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        if after_name := libc.read(f"/proc/{name}/stat").rpartition(")")[2].split():
            children.setdefault(int(after_name[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def memory_in_use() -> int:
    """Memory that cannot be paged back to a file, with shared pages counted once."""
    shares = (libc.fields(f"/proc/{pid}/smaps_rollup") for pid in descendants())
    return sum(int(share.get(kind, 0)) << 10 for share in shares for kind in ("Pss_Anon", "Pss_Shmem"))


def seconds_queued() -> float:
    """The longest that one of them has waited for a processor. A crowd of them has only itself to blame."""
    members = descendants() if libc.LINUX else []
    waits = [int(times[1]) for pid in members if (times := libc.read(f"/proc/{pid}/schedstat").split())]
    return max(waits, default=0) / 1e9 if len(members) < _CROWD else 0


def oom_kills() -> int:
    """The kernel's count: for this container, or else for the whole machine."""
    own = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control") if os.getpid() == 1 else ()
    for path in (*own, "/proc/vmstat"):
        if count := libc.read(path).partition("\noom_kill ")[2].partition("\n")[0]:
            return int(count)
    return 0


def kill_all(group: int | None = None) -> None:
    if group:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            while os.waitpid(-1, os.WNOHANG | ALL_CHILDREN)[0]:
                pass
            # As process 1 of a container, -1 is everything else in it, in one stroke that no fork can outrun.
            targets = [-1] if os.getpid() == 1 else descendants() if libc.LINUX else []
            spared = [pid for pid in targets if not _killed(pid)]
            if spared:
                return  # another user's, as under sudo: waiting for it could take for ever
            os.waitpid(-1, ALL_CHILDREN)


def _killed(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True
