"""The options of a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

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
