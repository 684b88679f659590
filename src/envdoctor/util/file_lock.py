"""Locks that hold between threads and between runs, and die with their holder."""

import fcntl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


@contextmanager
def file_lock(file: Path, *, shared: bool = False, busy: Exception | None = None) -> Iterator[None]:
    """Waits for its turn, or raises `busy` if that is given."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as handle:
        try:
            fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError as error:
            raise busy or error from None
        yield


def lock_path(path: Path) -> AbstractContextManager[None]:
    """For whoever makes or changes `path`."""
    return file_lock(path.with_name(f".{path.name}.lock"))
