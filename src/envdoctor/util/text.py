"""Prepare text for display, and write it with the colours and symbols that a terminal or a log can show."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

# An unterminated string sequence ends at its line, so that one stray byte cannot hide the rest of a log.
_ESCAPE_SEQUENCE = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]"
# Controls, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_UNWANTED = re.compile(f"{_ESCAPE_SEQUENCE}|{_UNPRINTABLE}")
_COMMIT = re.compile(r"\b([0-9a-f]{10})[0-9a-f]{30}\b")
_ASCII = str.maketrans(
    {"✓": "+", "✕": "x", "∅": "0", "·": ".", "…": ".", "–": "-", "↻": "o", "→": "->", "≤": "<=", "≥": ">=", "≠": "!="}
)
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "magenta": "35"}

# Takes text and a style such as "bold red", and returns one line.
Styler = Callable[[str, str], str]


def strip_control_codes(text: str) -> str:
    """Remove terminal escapes and control characters. Tabs stay, and every kind of line end becomes `\\n`."""
    if text.isprintable():
        return text
    return _UNWANTED.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    """Remove control codes, and replace each run of white space with one space."""
    return " ".join(strip_control_codes(text).split())


def shorten_commits(text: str) -> str:
    """Cut each commit id in the text to 10 digits."""
    return _COMMIT.sub(r"\1", text)


def pluralize(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 cell` or `2,000 cells`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def escape_bytes(text: str) -> str:
    """Return a file name, an argument or a variable with an escape for each byte that is not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_utf8(text: str) -> bool:
    """Return whether a text that came from the system was all UTF-8."""
    return escape_bytes(text) == text


def join_limited(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    """Join the first `limit` items, and say how many more there are."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return separator.join(items[:limit]) + rest


def cut_middle(text: str, size: int) -> str:
    """Keep the first and the last `size` characters."""
    if len(text) <= 2 * size:
        return text
    return f"{text[:size]}\n[…]\n{text[-size:]}"


def make_styler(stream: TextIO) -> Styler:
    """Return a function that styles text for a stream. The text stays plain if the stream shows no colours."""
    has_colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def style(text: str, names: str) -> str:
        codes = ";".join(_CODES[name] for name in names.split())
        return f"\x1b[{codes}m{one_line(text)}\x1b[0m" if has_colour and codes else one_line(text)

    return style


def write_lines(lines: Iterable[str], stream: TextIO) -> None:
    """Write the lines. If the stream is not Unicode, symbols are replaced by ASCII."""
    text = "".join(f"{line}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    stream.write(text.encode(encoding, errors="replace").decode(encoding))
    stream.flush()
