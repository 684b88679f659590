"""Temporary folders that the next run removes if their own run was killed."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envdoctor.util.fs import remove

# Written once the folder is locked, so that a folder that is still being created is not taken for an abandoned one.
_MARKER = ".envdoctor-scratch"


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Create a folder for the length of a `with` block. First remove those with this prefix whose run has ended."""
    for marker in list(parent.glob(f"{prefix}*/{_MARKER}")):
        with suppress(OSError):
            if marker.parent.lstat().st_uid == os.getuid():
                with _lock(marker.parent):
                    remove(marker.parent)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
    with _lock(folder):
        try:
            (folder / _MARKER).touch()
            yield folder
        finally:
            remove(folder)


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    """Lock a folder until the block or the process ends. Raise OSError if it is locked already."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
