"""Sample disk space and memory use while a step runs."""

import os
import time
from contextlib import suppress

from . import libc, process_tree

INTERVAL = 0.05


class ResourceMonitor:
    """Tracks the least free disk space, and checks memory use against a limit."""

    def __init__(self, folders: list[str], memory: int | None) -> None:
        self.least_free = 1 << 62
        self._folders = folders
        self._memory = memory if libc.LINUX else None
        self._next_sample = 0.0

    def sample_disks(self) -> None:
        """Update `least_free`. A disk with no inodes left counts as full.

        One check at the end is not enough: a program that fills a disk often frees it again.
        """
        for folder in self._folders:
            with suppress(OSError):
                space = os.statvfs(folder)
                free = 0 if space.f_files and not space.f_favail else space.f_bavail * space.f_frsize
                self.least_free = min(self.least_free, free)

    def is_over_memory_limit(self) -> bool:
        """Return whether the step uses too much memory. It is sampled at most once in each interval."""
        if not self._memory or time.monotonic() < self._next_sample:
            return False
        self._next_sample = time.monotonic() + INTERVAL
        return process_tree.memory_in_use() > self._memory
