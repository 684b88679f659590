"""File locks that work between threads and between processes. A lock is released when its process ends."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


@contextmanager
def file_lock(file: Path, *, shared: bool = False, busy: Exception | None = None) -> Iterator[None]:
    """Lock `file` for the length of a `with` block. If it is locked already, wait, or raise `busy` if given."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as handle:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        if busy:
            mode |= fcntl.LOCK_NB
        try:
            fcntl.flock(handle, mode)
        except BlockingIOError as error:
            raise busy or error from None
        yield


def lock_path(path: Path) -> AbstractContextManager[None]:
    """Lock `path` while it is created or changed, using a hidden lock file beside it."""
    return file_lock(path.with_name(f".{path.name}.lock"))
