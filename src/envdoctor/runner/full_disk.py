"""Storing results on a disk that is full."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVarTuple

from envdoctor.errors import SetupError

Arguments = TypeVarTuple("Arguments")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_FULL_DISK_SECONDS = 10


@contextmanager
def explain_full_disk(site: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise SetupError(
            f"The disk filled up. The cells that were stored are safe in {site}; free some space, and use --resume."
        ) from None


def retry_if_full(write: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
    """A repro that fills the disk frees it as it ends, and must not cost the run its other cells."""
    deadline = time.monotonic() + _FULL_DISK_SECONDS
    while True:
        try:
            write(*arguments)
            return
        except OSError as error:
            if error.errno not in _NO_ROOM or time.monotonic() > deadline:
                raise
        time.sleep(0.1)
