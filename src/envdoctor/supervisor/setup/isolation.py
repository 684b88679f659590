"""Isolate a repro without a container: disable its network, and discard its changes to the environment.

This protects the results. It does not protect the machine.
"""

import fcntl
import os
import re
import shutil
import stat
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .. import libc, machine
from ..protocol import Request

_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_PRIVATE_RECURSIVELY = 0x40000 | 0x4000
_DETACH = 2
_NO_SETUID_OR_DEVICES = 0x2 | 0x4
# Importing the socket module would slow the start of every container.
_INTERNET, _DATAGRAMS = 2, 2
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_BIND_RECURSIVELY = 0x1000 | 0x4000
_MAX_COPIED_BYTES = 16 << 20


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
    _bind(path, "/etc/hosts")


def _enter_mount_namespace() -> None:
    libc.call("unshare", _NEW_MOUNTS)
    libc.call("mount", None, b"/", None, _PRIVATE_RECURSIVELY, None)


def _mount_overlays(request: Request, changes: str) -> None:
    """Mount an overlay on each folder that is to be protected."""
    _enter_mount_namespace()
    os.mkdir(changes)
    if not request.get("writes_to_disk"):
        libc.call("mount", b"tmpfs", os.fsencode(changes), b"tmpfs", 0, None)
    overlays = _Overlays(changes, request.get("layer", ""), request["scratch"] if "layer" in request else "")
    for folder in request["protect"]:
        overlays.cover(folder)
    for alias, folder in request.get("aliases", {}).items():
        _bind(folder, alias)


class _Overlays:
    """Mounts overlays in this process's own mount namespace. Writes go to `changes`.

    `layer` is a folder that mirrors the root: its files are shown in place of the real ones, and its whiteouts hide
    them. `kept` is a folder that stays as it is.
    """

    def __init__(self, changes: str, layer: str = "", kept: str = "") -> None:
        self._changes, self._layer, self._kept = changes, layer, kept
        self._count = 0
        # Linux writes a space in a mount point as \040.
        points = [line.split()[4] for line in libc.read("/proc/self/mountinfo").splitlines()] if layer else []
        self._mounts = [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), point) for point in points]

    def cover(self, folder: str, source: str | None = None) -> None:
        """Mount an overlay of `source` on a folder. By default that is the folder itself."""
        descriptor = os.open(source or folder, os.O_RDONLY)
        real = f"/proc/self/fd/{descriptor}"
        # An overlay does not show the mounts under its folder, and no layer may lie inside another.
        if any(path.startswith(f"{folder}/") for path in (*self._mounts, self._kept)):
            self._cover_in_parts(folder, real)
        else:
            self._mount(folder, real, real)
        os.close(descriptor)

    def _cover_in_parts(self, folder: str, real: str) -> None:
        """Cover a folder with a copy of its top level, and then mount each of its larger entries in that."""
        outline = self._make_folder()
        later = []
        for entry in os.scandir(real):
            path, status = f"{outline}/{entry.name}", entry.stat(follow_symlinks=False)
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_COPIED_BYTES
            if entry.is_symlink() or (is_small and os.access(entry.path, os.R_OK)):
                shutil.copy2(entry.path, path, follow_symlinks=False)
            elif entry.is_dir():
                os.mkdir(path)
                later.append(entry)
            elif not os.path.lexists(f"{self._layer}{folder}/{entry.name}"):
                libc.write(path, "")
                later.append(entry)
        self._mount(folder, outline, real)
        for entry in later:
            self._mount_part(f"{folder}/{entry.name}", entry)

    def _mount_part(self, target: str, entry: "os.DirEntry[str]") -> None:
        if not os.path.exists(target):
            return  # the layer hides it
        if entry.is_dir() and target != self._kept:
            try:
                self.cover(target, entry.path)
                return
            except OSError:
                if os.path.exists(self._layer + target):
                    raise
        # It is a socket, a large file, or a file system that takes no overlay.
        with suppress(OSError):
            _bind(entry.path, target)

    def _mount(self, folder: str, lower: str, real: str) -> None:
        edits = self._layer + folder
        lowers = [edits, lower] if self._layer and os.path.isdir(edits) else [lower]
        upper, work, status = self._make_folder(), self._make_folder(), os.stat(real)
        # The overlay's top folder has the owner and the mode of the upper one.
        with suppress(OSError):
            os.chown(upper, status.st_uid, status.st_gid)
        os.chmod(upper, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        options = [f"lowerdir={':'.join(map(_escape, lowers))}", f"upperdir={_escape(upper)}"]
        options += [f"workdir={_escape(work)}", *["userxattr"] * bool(os.geteuid())]
        if self._layer:
            options.append("volatile")  # or else the end of each run would write all of the disk's cache out
        libc.call("mount", b"overlay", os.fsencode(folder), b"overlay", 0, os.fsencode(",".join(options)))

    def _make_folder(self) -> str:
        self._count += 1
        os.mkdir(f"{self._changes}/{self._count}")
        return f"{self._changes}/{self._count}"


def _bind(source: str, target: str) -> None:
    """Show a file or a folder at another path too."""
    libc.call("mount", os.fsencode(source), os.fsencode(target), None, _BIND_RECURSIVELY, None)


def _escape(path: str) -> str:
    # A regular expression would be compiled again for each request, since each has its own process.
    return path.replace("\\", "\\\\").replace(",", "\\,").replace(":", "\\:")
