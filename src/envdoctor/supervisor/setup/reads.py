"""Find out which files a repro reads, by their access times."""

import os
from contextlib import suppress

from .. import libc

# Even under relatime, a read updates an access time that is this old.
_LONG_AGO = 1_000_000_000


def start_watching(scratch: str, work: str, folders: list[str]) -> list[str] | None:
    """Mark the files in folders of `work` as unread, and return them. Return None if reads leave no trace here."""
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
