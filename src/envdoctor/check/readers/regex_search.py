"""Run untrusted regular expressions, with one time limit for them all."""

import re
import time
from math import prod

from envdoctor.errors import EnvdoctorError
from envdoctor.util import regex

# `regex` writes counted repeats out in full, before its own deadline starts.
_MAX_EXPANDED_LENGTH = 500_000
# Recursion can fill the memory within the deadline, and in verbose mode a comment can split a count.
_RECURSION = re.compile(r"\(\?(?:[R&]|[-+]?[0-9]|P[>&])")
_VERBOSE = re.compile(r"\(\?\w*x")


class RegexSearch:
    """A pattern that is invalid or too slow finds nothing, and is added to `skipped`."""

    def __init__(self) -> None:
        self.skipped: set[str] = set()
        self._seconds_left = float(regex.TIMEOUT_SECONDS)

    def find(self, pattern: str, text: str) -> list[str]:
        """Return the first group of each match, or the whole match if the pattern has no group."""
        started = time.monotonic()
        try:
            if self._seconds_left > 0 and _is_safe_to_compile(pattern):
                return list(regex.find_all(pattern, text))
        except (EnvdoctorError, MemoryError, RecursionError, ValueError, OverflowError):
            pass
        finally:
            self._seconds_left -= time.monotonic() - started
        self.skipped.add(pattern)
        return []


def _is_safe_to_compile(pattern: str) -> bool:
    if len(pattern) > 5000 or _RECURSION.search(pattern):
        return False
    if "{" in pattern and "#" in pattern and _VERBOSE.search(pattern):
        return False
    counts = re.findall(r"\{([0-9]{1,20})", re.sub(r"\s", "", pattern))
    return len(pattern) * prod(max(int(count), 1) for count in counts) <= _MAX_EXPANDED_LENGTH
