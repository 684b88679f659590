"""Name, choose and read stored logs."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from envdoctor.results.model import CellResult
from envdoctor.util.text import strip_control_codes


def find_main_log(cell: CellResult) -> str | None:
    """Return the log of an attempt that has the cell's outcome, or else the first log."""
    logged = [attempt for attempt in cell.attempts if attempt.log]
    return min(logged, key=lambda attempt: attempt.outcome is not cell.outcome).log if logged else None


def read_log(folder: Path, log: str | None) -> bytes | None:
    """Return a whole log or artifact, or None if it is missing."""
    with suppress(OSError), _open_log(folder, log) as file:
        return file.read()
    return None


def read_log_text(folder: Path, log: str | None) -> str:
    """Return the text of a log, with `\\n` for every kind of line end, or "" if it is missing."""
    return re.sub("\r\n?", "\n", (read_log(folder, log) or b"").decode(errors="replace"))


def read_excerpt(folder: Path, log: str | None, max_bytes: int) -> str | None:
    """Return the start and end of a log, or None if it is missing. The end gets more room: errors are usually there."""
    try:
        with _open_log(folder, log) as file:
            data = file.read(max_bytes + 1)
            if len(data) > max_bytes:
                head_size = max_bytes // 4
                tail_start = file.seek(head_size - max_bytes, os.SEEK_END)
                data = data[:head_size] + f"\n[… {tail_start - head_size:,} bytes left out …]\n".encode() + file.read()
    except OSError:
        return None
    return strip_control_codes(data.decode(errors="replace"))


def _open_log(folder: Path, log: str | None) -> BinaryIO:
    # In a downloaded site, following a symbolic link could publish any file on this machine.
    path = folder / (log or "")
    if not path.is_file() or path.is_symlink() or path.parent.is_symlink():
        raise FileNotFoundError(path)
    return path.open("rb")


def log_path(text: str) -> str:
    """Return where a log is stored, relative to the matrix's folder. The name is a hash of the text."""
    return f"logs/{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:20]}.txt"
