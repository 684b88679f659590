"""Disk space and memory while a step runs."""

import os
import time
from contextlib import suppress

from . import libc, process_tree

INTERVAL = 0.05


class ResourceMonitor:
    def __init__(self, folders: list[str], memory: int | None) -> None:
        self.least_free = 1 << 62
        self._folders = folders
        self._memory = memory if libc.LINUX else None
        self._next_weighing = 0.0

    def read_disks(self) -> None:
        """Whoever fills a disk often frees it again before the step ends. No inodes left is full too."""
        for folder in self._folders:
            with suppress(OSError):
                space = os.statvfs(folder)
                free = 0 if space.f_files and not space.f_favail else space.f_bavail * space.f_frsize
                self.least_free = min(self.least_free, free)

    def over_memory(self) -> bool:
        if not self._memory or time.monotonic() < self._next_weighing:
            return False
        self._next_weighing = time.monotonic() + INTERVAL
        return process_tree.memory_in_use() > self._memory
