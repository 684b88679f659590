"""Put users' text into a Markdown bug report, so that it stays text."""

import re

from envdoctor.packages.secrets import redact
from envdoctor.util.text import one_line, strip_control_codes


def fence(text: str, language: str = "text") -> str:
    """Return a code block, without credentials or control codes."""
    text = strip_control_codes(redact(text)).strip("\n")
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def code(text: str) -> str:
    """Return the text as inline code."""
    text = one_line(text)
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def escape(text: str) -> str:
    """Return the text as one line with no markup."""
    return re.sub(r"([\\`*_\[\]<>&@#!|~$])", r"\\\1", one_line(text))


def _ticks(text: str, least: int) -> str:
    """Return more backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
