"""Measure how long a step has waited for a CPU that other programs were using."""

import os

from .. import libc, process_tree

# So many processes at once mostly wait for each other.
_MAX_PROCESSES = 32


class CpuTimes:
    """Adds up the time that each thread of a step has run, and has waited to run."""

    def __init__(self) -> None:
        self._ran = self._waited = 0.0

    def add_ending_thread(self, thread: int) -> None:
        """Count a thread that is about to end. Only a traced thread stops for that."""
        ran, waited = read_times(thread)
        self._ran += ran
        self._waited += waited

    def seconds_lost(self, elapsed: float) -> float:
        """Return how much of the elapsed time the step would have saved with the CPUs to itself, at most."""
        if not libc.LINUX or len(process_tree.list_descendants()) >= _MAX_PROCESSES:
            return 0
        ran, waited = self._ran, self._waited
        for thread in process_tree.list_threads():
            times = read_times(thread)
            ran += times[0]
            waited += times[1]
        # Threads that fill every CPU wait only for each other.
        return min(waited, elapsed - ran / len(os.sched_getaffinity(0)))


def read_times(thread: int) -> tuple[float, float]:
    """Return the seconds that a thread has run, and has waited to run."""
    ran, waited, *_ = libc.read(f"/proc/{thread}/task/{thread}/schedstat").split() or ("0", "0")
    return int(ran) / 1e9, int(waited) / 1e9
