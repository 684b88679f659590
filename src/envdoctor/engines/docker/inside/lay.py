"""Copy files out of one image's container, and lay them into another's. It must run as root."""

# Paths stay strings here, because there is one for every file of an image.
# ruff: noqa: PTH101, PTH103, PTH108, PTH112, PTH114, PTH118, PTH120, PTH123, PTH211

import ctypes
import os
import shutil
import stat
import subprocess
import sys
from contextlib import suppress
from typing import Any, NoReturn

_LIBC = ctypes.CDLL(None)
_IN_OPEN = 0x20
_WATCH_DESCRIPTOR = 99
_EVENT_BYTES = 16


def copy_path(source: str, target: str) -> None:
    """Copy a file, a link or an empty folder over whatever is there, with its mode, owner and time."""
    status = os.lstat(source)
    is_folder = stat.S_ISDIR(status.st_mode)
    if os.path.isdir(target) and not os.path.islink(target):
        if not is_folder:
            shutil.rmtree(target)
    elif os.path.lexists(target):
        os.unlink(target)
    if is_folder:
        os.makedirs(target, exist_ok=True)
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.copyfile(source, target, follow_symlinks=False)
    os.lchown(target, status.st_uid, status.st_gid)
    if not stat.S_ISLNK(status.st_mode):
        os.chmod(target, stat.S_IMODE(status.st_mode))
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def start_trial(plan: dict[str, Any]) -> NoReturn:
    """Change the container as the plan says, become the trial's user, and start the supervisor."""
    _change_files(plan)
    user = plan["user"]
    for folder, _, files in os.walk(plan["scratch"]):
        for name in (".", *files):
            os.lchown(os.path.join(folder, name), user["uid"], user["gid"])
    if plan["watch"]:
        _watch_folders(plan["watch"], plan["watch_list"])
    with suppress(PermissionError):  # a rootless engine may forbid it
        os.setgroups(user["groups"])
    os.setgid(user["gid"])
    os.setuid(user["uid"])
    os.execv(plan["supervisor"][0], plan["supervisor"])


def _change_files(plan: dict[str, Any]) -> None:
    for path in plan["remove"]:
        # A folder stays if something else is still in it.
        with suppress(OSError):
            (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    for target, source in plan["copy"].items():
        copy_path(source, target)
    for link, target in plan["links"].items():
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
    for path in plan["uninstall"]:
        _uninstall_file(path)
    for source, target in plan["wheels"].items():
        shutil.copytree(source, target, dirs_exist_ok=True)
    if plan["ldconfig"]:
        with suppress(OSError):
            subprocess.run(["/sbin/ldconfig", "-X"], stdin=subprocess.DEVNULL, capture_output=True, check=False)


def _uninstall_file(path: str) -> None:
    folder = os.path.dirname(path)
    shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
    # Python would import an empty folder as a namespace package.
    with suppress(OSError):
        os.unlink(path)
        os.removedirs(folder)


def _watch_folders(folders: list[str], watch_list: str) -> None:
    """Record the files that are opened. The supervisor passes the descriptor on, and `print_opened` reads it."""
    descriptor = _LIBC.inotify_init1(os.O_NONBLOCK)
    if descriptor < 0:
        return
    os.dup2(descriptor, _WATCH_DESCRIPTOR)
    os.close(descriptor)
    with open(watch_list, "w") as file:
        for folder in folders:
            print(_LIBC.inotify_add_watch(_WATCH_DESCRIPTOR, os.fsencode(folder), _IN_OPEN), folder, file=file)


def print_opened(watch_list: str) -> None:
    """Print the files that were opened in the watched folders."""
    with open(watch_list) as file:
        folders = dict(line.rstrip("\n").split(" ", 1) for line in file)
    events = os.read(_WATCH_DESCRIPTOR, 1 << 23)
    opened = set()
    position = 0
    while position < len(events):
        number = int.from_bytes(events[position : position + 4], sys.byteorder)
        start = position + _EVENT_BYTES
        position = start + int.from_bytes(events[start - 4 : start], sys.byteorder)
        name = os.fsdecode(events[start:position].rstrip(b"\0"))
        opened.add(os.path.join(folders.get(str(number), ""), name))
    print("\n".join(opened))
