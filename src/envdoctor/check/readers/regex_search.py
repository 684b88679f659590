"""A stranger's regular expressions, under one deadline for them all."""

import re
import time
from math import prod

from envdoctor.errors import EnvdoctorError
from envdoctor.util import regex

# `regex` writes counted repeats out in full, before its own deadline starts.
_LONGEST_WRITTEN_OUT = 500_000
# Recursion can fill the memory within the deadline, and in verbose mode a comment can split a count.
_RECURSION = re.compile(r"\(\?(?:[R&]|[-+]?[0-9]|P[>&])")
_VERBOSE = re.compile(r"\(\?\w*x")


class RegexSearch:
    """A pattern that is broken or too slow finds nothing, and is listed in `skipped`."""

    def __init__(self, text: str) -> None:
        self.skipped: set[str] = set()
        self._text = text
        self._seconds_left = float(regex.TIMEOUT_SECONDS)

    def find(self, pattern: str) -> list[str]:
        began = time.monotonic()
        try:
            if self._seconds_left > 0 and _modest(pattern):
                return list(regex.find_all(pattern, self._text))
        except (EnvdoctorError, MemoryError, RecursionError, ValueError, OverflowError):
            pass
        finally:
            self._seconds_left -= time.monotonic() - began
        self.skipped.add(pattern)
        return []


def _modest(pattern: str) -> bool:
    if len(pattern) > 5000 or _RECURSION.search(pattern) or ({"{", "#"} <= set(pattern) and _VERBOSE.search(pattern)):
        return False
    counts = re.findall(r"\{([0-9]{1,20})", re.sub(r"\s", "", pattern))
    return len(pattern) * prod(max(int(count), 1) for count in counts) <= _LONGEST_WRITTEN_OUT
