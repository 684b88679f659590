"""Temporary folders that the next run removes if their own run was killed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envdoctor.util.file_lock import lock_folder
from envdoctor.util.fs import remove

# Written once the folder is locked, so that a folder that is still being created is not taken for an abandoned one.
_MARKER = ".envdoctor-scratch"


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Create a folder for the length of a `with` block. First remove those with this prefix whose run has ended."""
    for marker in list(parent.glob(f"{prefix}*/{_MARKER}")):
        with suppress(OSError):
            if marker.parent.lstat().st_uid == os.getuid():
                with lock_folder(marker.parent, wait=False):
                    remove(marker.parent)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
    with lock_folder(folder):
        try:
            (folder / _MARKER).touch()
            yield folder
        finally:
            remove(folder)
