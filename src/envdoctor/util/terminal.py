"""Write to a terminal or a log, with the colours and symbols that it can show."""

import os
from collections.abc import Callable, Iterable
from typing import TextIO

from envdoctor.util.text import one_line

_ASCII = str.maketrans(
    {"✓": "+", "✕": "x", "∅": "0", "·": ".", "…": ".", "–": "-", "↻": "o", "→": "->", "≤": "<=", "≥": ">=", "≠": "!="}
)
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "magenta": "35"}

# Takes text and a style such as "bold red", and returns one line.
Styler = Callable[[str, str], str]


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
