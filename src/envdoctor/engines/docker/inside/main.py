"""Run one job in a container: lay another image's files into it for a trial, or read it.

The job's arguments are in a file, and its answer is the last line of the output.
"""

import json
import os
import shutil
import stat
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn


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
    for tree in (f"{folder}/__pycache__", path):
        shutil.rmtree(tree, ignore_errors=True)
    # Python would import an empty folder as a namespace package.
    with suppress(OSError):
        os.unlink(path)
        os.removedirs(folder)


def run_job(arguments_file: str) -> None:
    """Run the job that the file describes."""
    arguments = json.loads(Path(arguments_file).read_bytes())
    if arguments["job"] == "trial":
        start_trial(arguments)
    from . import scan  # trials should start quickly

    answer: Any = True
    if arguments["job"] == "probe":
        answer = scan.describe_image()
    elif arguments["job"] == "scan":
        answer = scan.Scanner(arguments["python_path"]).scan()
    elif arguments["job"] == "pack":
        answer = scan.pack_paths(arguments["paths"], arguments["archive"])
    else:
        for target, source in arguments["copy"].items():
            copy_path(source, target)
    print("\n" + json.dumps(answer))
