"""The ways in which a cell can end."""

from enum import StrEnum


class Outcome(StrEnum):
    """How a cell ended."""

    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OOM = "oom"
    BUILD_FAILED = "build-failed"
    UNINSTALLABLE = "uninstallable"
    UNAVAILABLE = "unavailable"
    ERROR = "error"

    @property
    def measured(self) -> bool:
        """Whether the outcome says something about the cell, and not only about this machine or envdoctor."""
        return self not in (Outcome.UNAVAILABLE, Outcome.ERROR)

    @property
    def failure(self) -> bool:
        """Whether the repro failed to build, or ran and failed."""
        return self in WORST_FIRST


WORST_FIRST = (Outcome.OOM, Outcome.CRASH, Outcome.TIMEOUT, Outcome.FAIL, Outcome.BUILD_FAILED)
