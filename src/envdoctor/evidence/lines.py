"""Raw output as lines that are safe to match and to show."""

import re

# Longer lines are data, not messages, and the cap keeps every pattern's time bounded.
LONGEST_LINE = 1000
LONGEST_SUMMARY = 300

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def split_lines(text: str) -> list[str]:
    """The lines that are not blank, without colours or control characters."""
    return [kept for line in _ESCAPES.sub("", text).splitlines() if (kept := line[:LONGEST_LINE].rstrip())]


def as_summary(text: str) -> str:
    line = " ".join(_ESCAPES.sub("", text).split())
    return line if len(line) <= LONGEST_SUMMARY else line[: LONGEST_SUMMARY - 1] + "…"
