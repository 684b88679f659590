"""Create and remove the temporary folder of one request, and find out which of its files a repro reads."""

import binascii
import os
import shutil
from contextlib import suppress

from .. import libc

# Even under relatime, a read updates an access time that is this old.
_LONG_AGO = 1_000_000_000


def create_workdir(
    scratch: str, files: dict[str, str], env: dict[str, str], inline_files: dict[str, tuple[int, str]] | None = None
) -> str:
    """Create the working folder, copy the files into it, and return its path.

    It also creates folders for HOME and TMPDIR, and adds these to `env` unless they are set.
    """
    work, home, temporary = (os.path.join(scratch, name) for name in ("work", "home", "tmp"))
    for folder in (work, home, temporary):
        os.mkdir(folder)
    env.setdefault("HOME", home)
    env.setdefault("TMPDIR", temporary)
    for name, source in files.items():
        target = os.path.normpath(os.path.join(work, name))
        if not target.startswith(work + os.sep):
            raise ValueError(f"{name} is outside the working folder")
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if inline_files and source in inline_files:
            mode, content = inline_files[source]
            with open(target, "wb") as file:
                file.write(binascii.a2b_base64(content))
            os.chmod(target, mode)
        elif os.path.isdir(source):
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)
    return work


def remove_scratch(scratch: str) -> None:
    """Remove the folder, whatever the repro has left in it."""
    try:
        shutil.rmtree(scratch)
    except FileNotFoundError:
        pass
    except (OSError, RecursionError):
        # A repro may leave folders that are read-only, or deeper than Python can follow.
        script = 'exec 2>/dev/null >&2; chmod -R u+rwX -- "$0"; rm -rf -- "$0"'
        os.spawnle(os.P_WAIT, "/bin/sh", "sh", "-c", script, scratch, {"PATH": os.defpath})


def start_watching(scratch: str, work: str, folders: list[str]) -> list[str] | None:
    """Give the files in folders of `work` an old access time, and return them, or None if reads leave no trace."""
    probe = os.path.join(scratch, "probe")
    libc.write(probe, "?")
    _mark_unread(probe)
    libc.read(probe)
    if not _was_read(probe):
        return None
    paths = []
    for folder in folders:
        for parent, _, names in os.walk(os.path.join(work, folder)):
            paths += [os.path.join(parent, name) for name in names]
    for path in paths:
        _mark_unread(path)
    return paths


def list_read(work: str, paths: list[str]) -> list[str]:
    """Return the watched files that have been read, by their paths in `work`."""
    return sorted(
        os.fsencode(os.path.relpath(path, work)).decode(errors="replace") for path in paths if _was_read(path)
    )


def _mark_unread(path: str) -> None:
    os.utime(path, ns=(_LONG_AGO, os.stat(path).st_mtime_ns))


def _was_read(path: str) -> bool:
    with suppress(OSError):
        return os.stat(path).st_atime_ns != _LONG_AGO
    return True  # it may have been moved, and read there
