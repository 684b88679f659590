"""File locks that work between threads and between processes. A lock is released when its process ends."""

import fcntl
import logging
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from envdoctor.util.fs import remove

log = logging.getLogger(__name__)

_QUIET_SECONDS = 30.0
_held_here: list[Path] = []
# Written once the folder is locked, so that a folder that is still being created is not taken for an abandoned one.
_SCRATCH_MARKER = ".envdoctor-scratch"


@contextmanager
def file_lock(file: Path, *, shared: bool = False, busy: Exception | None = None) -> Iterator[None]:
    """Lock `file` for the length of a `with` block. If it is locked already, wait, or raise `busy` if given."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as handle:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(handle, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if busy:
                raise busy from None
            # There is no time limit, since the holder may be building an environment under a limit of its own.
            notice = threading.Timer(_QUIET_SECONDS, _report_wait, [file])
            notice.daemon = True
            notice.start()
            try:
                fcntl.flock(handle, mode)
            finally:
                notice.cancel()
        _held_here.append(file)
        try:
            yield
        finally:
            _held_here.remove(file)


def _report_wait(file: Path) -> None:
    if file not in _held_here:
        log.info("Waiting for another envdoctor process, which has locked %s. If it is suspended, resume it.", file)


def lock_path(path: Path) -> AbstractContextManager[None]:
    """Lock `path` while it is created or changed, using a hidden lock file beside it."""
    return file_lock(path.with_name(f".{path.name}.lock"))


@contextmanager
def lock_folder(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Lock a folder without putting a file in it. Without `wait`, raise OSError if it is locked already."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Create a folder for the length of a `with` block. First remove those with this prefix whose run has ended."""
    for marker in list(parent.glob(f"{prefix}*/{_SCRATCH_MARKER}")):
        with suppress(OSError):
            if marker.parent.lstat().st_uid == os.getuid():
                with lock_folder(marker.parent, wait=False):
                    remove(marker.parent)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
    with lock_folder(folder):
        try:
            (folder / _SCRATCH_MARKER).touch()
            yield folder
        finally:
            remove(folder)
