"""Without a container: no network, and an environment whose changes vanish. This guards results, not the machine."""

import fcntl
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import libc

_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_PRIVATE_RECURSIVELY = 0x40000 | 0x4000
_DETACH = 2
# Importing the socket module would slow the start of every container.
_INTERNET, _DATAGRAMS = 2, 2
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@contextmanager
def entered(scratch: str, *, offline: bool, protect: list[str]) -> Iterator[list[str]]:
    """Yields the names of the guards that this machine does not allow."""
    lacks = []
    upper = os.path.join(scratch, "changes")
    if (offline or protect) and libc.LINUX and os.geteuid():
        _tried(_gain_namespace_rights)
    if offline and not _tried(_leave_the_network):
        lacks.append("offline")
    if protect and not _tried(lambda: _overlay(protect, upper)):
        lacks.append("protect")
    try:
        yield lacks
    finally:
        if protect:
            _tried(lambda: libc.call("umount2", os.fsencode(upper), _DETACH))


def _tried(action: Callable[[], object]) -> bool:
    try:
        if libc.LINUX:
            action()
    except OSError:
        return False
    return libc.LINUX


def _gain_namespace_rights() -> None:
    # Ubuntu lets the namespace be made and then refuses the mapping, which would leave this process as nobody.
    if not (trial := os.fork()):
        os._exit(0 if _tried(_map_own_user) else 1)
    if not os.waitpid(trial, 0)[1]:
        _map_own_user()


def _map_own_user() -> None:
    user, group = os.geteuid(), os.getegid()
    libc.call("unshare", _NEW_USERS)
    libc.write("/proc/self/setgroups", "deny")
    libc.write("/proc/self/uid_map", f"{user} {user} 1")
    libc.write("/proc/self/gid_map", f"{group} {group} 1")


def _leave_the_network() -> None:
    libc.call("unshare", _NEW_NETWORK)
    with open(libc.call("socket", _INTERNET, _DATAGRAMS, 0), "rb", buffering=0) as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _overlay(folders: list[str], upper: str) -> None:
    libc.call("unshare", _NEW_MOUNTS)
    libc.call("mount", None, b"/", None, _PRIVATE_RECURSIVELY, None)
    os.mkdir(upper)
    libc.call("mount", b"tmpfs", os.fsencode(upper), b"tmpfs", 0, None)
    for number, folder in enumerate(folders):
        layers = {"lowerdir": folder, "upperdir": f"{upper}/{number}", "workdir": f"{upper}/{number}.work"}
        os.mkdir(layers["upperdir"])
        os.mkdir(layers["workdir"])
        escapes = str.maketrans({"\\": "\\\\", ",": "\\,", ":": "\\:"})
        options = [f"{name}={path.translate(escapes)}" for name, path in layers.items()]
        options += ["userxattr"] if os.geteuid() else []
        libc.call("mount", b"overlay", os.fsencode(folder), b"overlay", 0, os.fsencode(",".join(options)))
