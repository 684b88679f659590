"""Handle a full disk while results are stored."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVarTuple

from envdoctor.errors import SetupError

Arguments = TypeVarTuple("Arguments")
_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)
_RETRY_SECONDS = 10


@contextmanager
def explain_full_disk(site: Path) -> Iterator[None]:
    """Turn a full-disk error into a message that says how to continue."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRORS:
            raise
        raise SetupError(
            f"The disk filled up. The cells that were stored are safe in {site}; free some space, and use --resume."
        ) from None


def retry_if_full(write: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
    """Call `write`, and retry for a few seconds if the disk is full.

    A repro that fills the disk frees the space when it ends, so the other cells can still be stored.
    """
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            write(*arguments)
            return
        except OSError as error:
            if error.errno not in _DISK_FULL_ERRORS or time.monotonic() > deadline:
                raise
        time.sleep(0.1)
