"""Choose and shorten the log that is shown for a cell."""

import os
from pathlib import Path
from typing import BinaryIO

from envdoctor.results.model import CellResult
from envdoctor.util.text import strip_control_codes


def find_main_log(cell: CellResult) -> str | None:
    """Return the log of an attempt that has the cell's outcome, or else the first log."""
    logged = [attempt for attempt in cell.attempts if attempt.log]
    return min(logged, key=lambda attempt: attempt.outcome is not cell.outcome).log if logged else None


def read_log(folder: Path, log: str) -> bytes | None:
    """Return a whole log, or None if it is missing."""
    try:
        with _open_log(folder / log) as file:
            return file.read()
    except OSError:
        return None


def read_excerpt(folder: Path, log: str | None, max_bytes: int) -> str | None:
    """Return the start and end of a log, or None if it is missing. The end gets more room: errors are usually there."""
    if log is None:
        return None
    try:
        with _open_log(folder / log) as file:
            data = file.read(max_bytes + 1)
            if len(data) > max_bytes:
                head_size = max_bytes // 4
                tail_start = file.seek(head_size - max_bytes, os.SEEK_END)
                data = data[:head_size] + f"\n[… {tail_start - head_size:,} bytes left out …]\n".encode() + file.read()
    except OSError:
        return None
    return strip_control_codes(data.decode(errors="replace"))


def _open_log(path: Path) -> BinaryIO:
    # In a downloaded site, following a symbolic link could publish any file on this machine.
    if path.is_symlink() or path.parent.is_symlink():
        raise FileNotFoundError(path)
    return path.open("rb")
