"""Isolate a repro without a container: disable its network, and discard its changes to the environment.

This protects the results. It does not protect the machine.
"""

import fcntl
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import libc, machine
from ..protocol import Request
from .overlays import Overlays, bind

_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_PRIVATE_RECURSIVELY = 0x40000 | 0x4000
_DETACH = 2
_NO_SETUID_OR_DEVICES = 0x2 | 0x4
# Importing the socket module would slow the start of every container.
_INTERNET, _DATAGRAMS = 2, 2
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


@contextmanager
def isolate(request: Request, scratch: str) -> Iterator[list[str]]:
    """Isolate this process. Yield the kinds of isolation ("offline", "protect") that are not available here."""
    offline, protect, shm = request.get("offline"), request.get("protect"), request.get("shm")
    missing = []
    upper = os.path.join(scratch, "changes")
    if (offline or protect or shm) and libc.LINUX and os.geteuid():
        _try_action(_gain_namespace_rights)
    if offline and not _try_action(_disable_network):
        missing.append("offline")
    elif offline:
        _try_action(lambda: _point_hostname_at_loopback(scratch))
    if shm:
        _try_action(lambda: _mount_shm(shm))  # a failure shows when the size is read back
    if protect and not _try_action(lambda: _mount_overlays(request, upper)):
        missing.append("protect")
    try:
        yield missing
    finally:
        if protect:
            _try_action(lambda: libc.call("umount2", os.fsencode(upper), _DETACH))


def _mount_shm(size: str) -> None:
    """Give this process an empty /dev/shm of its own, with a size such as 64M."""
    _enter_mount_namespace()
    options = f"size={size.removesuffix('B')}".encode()
    libc.call("mount", b"shm", machine.SHM.encode(), b"tmpfs", _NO_SETUID_OR_DEVICES, options)


def _try_action(action: Callable[[], object]) -> bool:
    """Run an action that needs Linux, and return whether it worked."""
    if not libc.LINUX:
        return False
    try:
        action()
    except OSError:
        return False
    return True


def _gain_namespace_rights() -> None:
    """Enter a user namespace if that works here, so that a normal user may create other namespaces."""
    # Try it in a child first. Ubuntu creates the namespace but refuses the mapping, which leaves the user as nobody.
    child = os.fork()
    if child == 0:
        os._exit(0 if _try_action(_map_own_user) else 1)
    _, status = os.waitpid(child, 0)
    if status == 0:
        _map_own_user()


def _map_own_user() -> None:
    user, group = os.geteuid(), os.getegid()
    libc.call("unshare", _NEW_USERS)
    libc.write("/proc/self/setgroups", "deny")
    libc.write("/proc/self/uid_map", f"{user} {user} 1")
    libc.write("/proc/self/gid_map", f"{group} {group} 1")


def _disable_network() -> None:
    """Enter a network namespace that has only the loopback interface."""
    libc.call("unshare", _NEW_NETWORK)
    with open(libc.call("socket", _INTERNET, _DATAGRAMS, 0), "rb", buffering=0) as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _point_hostname_at_loopback(scratch: str) -> None:
    """Make this machine's name resolve to loopback. With no network there is no DNS, and no other address to use."""
    name = os.uname().nodename
    lines = libc.read("/etc/hosts").splitlines()
    own = [line for line in lines if name in line.partition("#")[0].split()[1:]]
    if own and all(line.startswith("127.") for line in own):
        return
    names = own[0].split(None, 1)[1] if own else name
    others = [line for line in lines if line not in own or line.startswith(("127.", "::1"))]
    path = os.path.join(scratch, "hosts")
    libc.write(path, "\n".join([*others, f"127.0.1.1 {names}", ""]))
    os.chmod(path, 0o644)
    _enter_mount_namespace()
    bind(path, "/etc/hosts")


def _enter_mount_namespace() -> None:
    libc.call("unshare", _NEW_MOUNTS)
    libc.call("mount", None, b"/", None, _PRIVATE_RECURSIVELY, None)


def _mount_overlays(request: Request, changes: str) -> None:
    """Mount an overlay on each folder that is to be protected."""
    _enter_mount_namespace()
    os.mkdir(changes)
    if not request.get("writes_to_disk"):
        libc.call("mount", b"tmpfs", os.fsencode(changes), b"tmpfs", 0, None)
    overlays = Overlays(changes, request.get("layer", ""), request["scratch"] if "layer" in request else "")
    for folder in request["protect"]:
        overlays.cover(folder)
    for alias, folder in request.get("aliases", {}).items():
        bind(folder, alias)
