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
        return Settings.from_environment(no_download=self.no_download, refresh=self.refresh)

    @property
    def workers(self) -> int:
        return self.jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
