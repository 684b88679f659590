"""Clean raw output, so that it is safe to search and to show."""

import re
from collections.abc import Iterable
from itertools import takewhile

# Longer lines are data, not messages, and the cap keeps every pattern's time bounded.
MAX_LINE_LENGTH = 1000
MAX_SUMMARY_LENGTH = 300

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def split_lines(text: str) -> list[str]:
    """Return the lines that are not blank, without colours or control characters."""
    lines = (line[:MAX_LINE_LENGTH].rstrip() for line in _ESCAPES.sub("", text).splitlines())
    return [line for line in lines if line]


def list_indented(lines: Iterable[str], *others: str) -> list[str]:
    """Return the first lines, for as long as they start with a space or with one of `others`."""
    return list(takewhile(lambda line: line.startswith((" ", *others)), lines))


def format_summary(text: str) -> str:
    """Return the text as one short line."""
    line = " ".join(_ESCAPES.sub("", text).split())
    if len(line) > MAX_SUMMARY_LENGTH:
        return line[: MAX_SUMMARY_LENGTH - 1] + "…"
    return line
