"""Write to a terminal or a log, with the colours and symbols that it can show."""

import os
from collections.abc import Iterable
from typing import TextIO

from envdoctor.util.text import one_line

_ASCII = str.maketrans(
    {"✓": "+", "✕": "x", "∅": "0", "·": ".", "…": ".", "–": "-", "↻": "o", "→": "->", "≤": "<=", "≥": ">=", "≠": "!="}
)


def has_colour(stream: TextIO) -> bool:
    """Return whether colours may be written to a stream."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def style_text(text: str, code: str | None, *, coloured: bool) -> str:
    """Return text as one line, in the style of an ANSI code such as "1;31"."""
    return f"\x1b[{code}m{one_line(text)}\x1b[0m" if coloured and code else one_line(text)


def write_lines(lines: Iterable[str], stream: TextIO) -> None:
    """Write the lines. If the stream is not Unicode, symbols are replaced by ASCII."""
    text = "".join(f"{line}\n" for line in lines)
    encoding = stream.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    stream.write(text.encode(encoding, errors="replace").decode(encoding))
    stream.flush()
