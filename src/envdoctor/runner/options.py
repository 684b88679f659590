"""What the caller of a run gives it: options, and a listener for its progress."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from envdoctor.results.model import CellResult
from envdoctor.settings import Settings


class RunOptions(Struct, frozen=True, kw_only=True):
    """The options of `envdoctor matrix run`, under the same names."""

    out: str | Path = "reports"
    engine: Literal["auto", "docker", "local"] = "auto"
    only: Sequence[str] = ()
    jobs: int | None = None
    repeat: int | None = None
    resume: bool = False
    rerun_failed: bool = False
    refresh: bool = False
    pairwise: bool = False
    shard: tuple[int, int] | None = None
    discovered: str | Path | None = None
    scheduler: str | None = None
    keep: int | None = None
    site_url: str | None = None
    no_download: bool = False

    @property
    def settings(self) -> Settings:
        """Return this machine's settings, with these options applied."""
        return Settings.from_environment(no_download=self.no_download, refresh=self.refresh)

    @property
    def workers(self) -> int:
        """Return how many builds and attempts may run at once: --jobs, or the number of usable cores."""
        if self.jobs:
            return self.jobs
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1


class ProgressListener:
    """Receives the events of a run. This base class ignores them."""

    def started(self, name: str, cells: int) -> None:
        """Handle the start of a matrix. `cells` is how many will run, or 0 if that is not known."""

    def activity(self, worker: int, subject: str | None, detail: str) -> None:
        """Handle news of what a worker builds or runs. `subject` is None when the worker is idle."""

    def finished(self, cell: CellResult) -> None:
        """Handle a cell's result."""

    def changed(self, cell: CellResult) -> None:
        """Handle a finished cell whose result has changed with more attempts."""
