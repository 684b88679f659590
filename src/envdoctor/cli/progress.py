"""Progress on stderr: a live display in a terminal, plain lines anywhere else."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from envdoctor.results.model import CellResult
from envdoctor.runner.progress import ProgressListener
from envdoctor.util.text import strip_control_codes

if TYPE_CHECKING:
    from rich.text import Text

log = logging.getLogger(__name__)

_QUIET_SECONDS = 30


class LineProgress(ProgressListener):
    """A detail that starts with a space is a build's own output, of which a line now and then shows that it lives."""

    def __init__(self) -> None:
        self.name, self.total, self.done = "", 0, 0
        self._last_spoke = time.monotonic()

    def started(self, name: str, cells: int) -> None:
        self.name, self.total, self.done = name, cells, 0

    def activity(self, worker: int, subject: str | None, detail: str) -> None:
        if detail and (not detail.startswith(" ") or time.monotonic() > self._last_spoke + _QUIET_SECONDS):
            self._last_spoke = time.monotonic()
            log.info("%s: %s", subject or self.name, detail.strip()[:200])

    def finished(self, cell: CellResult) -> None:
        self.done += 1
        count = f"{self.done}/{self.total}" if self.total else self.done
        marks = "".join((" (flaky)" if cell.flaky else "", "" if cell.expected else " (unexpected)"))
        summary = f": {cell.summary}" if cell.summary else ""
        log.info("[%s] %s  %s%s%s", count, cell.id or self.name, cell.outcome, marks, summary)


class _Live(LineProgress):
    def __init__(self) -> None:
        super().__init__()
        self._doing: dict[int, tuple[str, str, float]] = {}

    def activity(self, worker: int, subject: str | None, detail: str) -> None:
        if subject is None:
            self._doing.pop(worker, None)
        else:
            self._doing[worker] = (
                subject or self.name,
                detail.strip(),
                self._doing.get(worker, ("", "", time.monotonic()))[2],
            )

    def __rich__(self) -> "Text":
        from rich.text import Text

        filled = 24 * self.done // self.total if self.total else 0
        text = Text(
            f"{'━' * filled}{'─' * (24 - filled)} {self.done}/{self.total or '?'} {strip_control_codes(self.name)}",
            no_wrap=True,
            overflow="ellipsis",
        )
        for _, (subject, detail, since) in sorted(self._doing.copy().items()):
            text.append(strip_control_codes(f"\n{time.monotonic() - since:5.0f} s  {subject}  ")).append(
                strip_control_codes(detail), "dim"
            )
        return text


@contextmanager
def show_progress() -> Iterator[LineProgress]:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb" or os.environ.get("CI"):
        yield LineProgress()
        return
    from rich.console import Console
    from rich.live import Live

    listener = _Live()
    with Live(listener, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield listener
