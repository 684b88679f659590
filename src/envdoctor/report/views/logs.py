"""A log's two ends, for places where the whole would be too much."""

from pathlib import Path

from envdoctor.results.model import CellResult
from envdoctor.util.text import strip_control_codes


def main_log(cell: CellResult) -> str | None:
    """The log of an attempt that ended as the cell did."""
    logged = [attempt for attempt in cell.attempts if attempt.log]
    return next(
        (attempt.log for attempt in logged if attempt.outcome is cell.outcome), logged[0].log if logged else None
    )


def read_excerpt(folder: Path, log: str | None, most_bytes: int) -> str | None:
    """None for a log that is gone. Most of the room goes to the end, where a failure usually is."""
    if log is None:
        return None
    path = folder / log
    try:
        # In a site fetched from elsewhere, a link could have this machine's files published.
        if path.is_symlink() or path.parent.is_symlink():
            return None
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
            if len(data) > most_bytes:
                head = most_bytes // 4
                resumes_at = file.seek(head - most_bytes, 2)
                data = data[:head] + f"\n[… {resumes_at - head:,} bytes left out …]\n".encode() + file.read()
    except OSError:
        return None
    return strip_control_codes(data.decode(errors="replace"))
