"""Progress on stderr: a live display in a terminal, plain lines anywhere else."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from envdoctor.results.model import CellResult
from envdoctor.runner.options import ProgressListener
from envdoctor.util.text import shorten_commits, strip_control_codes

if TYPE_CHECKING:
    from rich.text import Text

log = logging.getLogger(__name__)

_QUIET_SECONDS = 30
_BAR_WIDTH = 24


class LineProgress(ProgressListener):
    """Prints a line for each build step and each finished cell.

    A detail that starts with a space is a build's own output. It is printed only after a long silence.
    """

    def __init__(self) -> None:
        self.name, self.total, self.done = "", 0, 0
        self._last_line_time = time.monotonic()

    def started(self, name: str, cells: int) -> None:
        self.name, self.total, self.done = name, cells, 0

    def activity(self, worker: int, subject: str | None, detail: str) -> None:
        if not detail:
            return
        is_build_output = detail.startswith(" ")
        if is_build_output and time.monotonic() <= self._last_line_time + _QUIET_SECONDS:
            return
        self._last_line_time = time.monotonic()
        log.info("%s: %s", shorten_commits(subject or self.name), detail.strip()[:200])

    def finished(self, cell: CellResult) -> None:
        self.done += 1
        count = f"{self.done}/{self.total}" if self.total else self.done
        self._print_cell(count, cell)

    def changed(self, cell: CellResult) -> None:
        self._print_cell("again", cell)

    def _print_cell(self, count: int | str, cell: CellResult) -> None:
        marks = ""
        if cell.flaky:
            marks += " (flaky)"
        if not cell.expected:
            marks += " (unexpected)"
        summary = f": {cell.summary}" if cell.summary else ""
        log.info("[%s] %s  %s%s%s", count, shorten_commits(cell.id or self.name), cell.outcome, marks, summary)


class _LiveProgress(LineProgress):
    """Shows a progress bar, and what each worker is doing."""

    def __init__(self) -> None:
        super().__init__()
        self._activities: dict[int, tuple[str, str, float]] = {}

    def activity(self, worker: int, subject: str | None, detail: str) -> None:
        if subject is None:
            self._activities.pop(worker, None)
            return
        _, _, since = self._activities.get(worker, ("", "", time.monotonic()))
        self._activities[worker] = (subject or self.name, detail.strip(), since)

    def __rich__(self) -> "Text":
        from rich.text import Text

        filled = _BAR_WIDTH * self.done // self.total if self.total else 0
        bar = "━" * filled + "─" * (_BAR_WIDTH - filled)
        heading = f"{bar} {self.done}/{self.total or '?'} {strip_control_codes(self.name)}"
        text = Text(heading, no_wrap=True, overflow="ellipsis")
        for _, (subject, detail, since) in sorted(self._activities.copy().items()):
            text.append(strip_control_codes(f"\n{time.monotonic() - since:5.0f} s  {subject}  "))
            text.append(strip_control_codes(detail), "dim")
        return text


@contextmanager
def show_progress() -> Iterator[LineProgress]:
    """Yield a listener that shows a live display in a terminal, or plain lines elsewhere and with --verbose."""
    verbose = log.isEnabledFor(logging.DEBUG)
    if verbose or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb" or os.environ.get("CI"):
        yield LineProgress()
        return
    from rich.console import Console
    from rich.live import Live

    listener = _LiveProgress()
    with Live(listener, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield listener
