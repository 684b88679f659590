"""Put users' text into Markdown, so that it stays text and has no credentials."""

import re

from envdoctor.privacy.redaction import redact
from envdoctor.util.text import one_line, strip_control_codes

_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//|\w+:)|(?<=www)\.")
_LIST_NUMBER = re.compile(r"^(\d+)([.)](?: |$))")
_LOG_LINES, _LOG_CHARACTERS = 30, 2500


def fence(text: str, language: str = "text") -> str:
    """Return a code block."""
    text = strip_control_codes(redact(text)).strip("\n")
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"


def quote_output_end(log: str) -> list[str]:
    """Return the blocks that show the last lines of a log, or none if it is blank."""
    # Cutting can split a secret, so it comes second.
    end = "\n".join(redact(log).strip().splitlines()[-_LOG_LINES:])[-_LOG_CHARACTERS:]
    return ["The end of the output:", fence(end)] if end else []


def code(text: str) -> str:
    """Return the text as inline code."""
    text = one_line(redact(text))
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}" if "`" in text else f"`{text}`"


def escape(text: str) -> str:
    """Return one line with no markup. GitHub finds @mentions even if escaped, so an invisible character follows @."""
    # Escaping can split a secret, so it comes second.
    escaped = _MARKUP.sub(r"\\\g<0>", one_line(redact(text))).replace("@", "@\u2060")
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)


def _ticks(text: str, least: int) -> str:
    """Return more backticks than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
