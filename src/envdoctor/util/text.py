"""Text from matrices, logs and other people's results, made safe to show."""

import re

# An unterminated string sequence ends at its line, so that one stray byte cannot hide the rest of a log.
_ESCAPE_SEQUENCE = r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]"
# Controls, the marks that reorder text, and what XML cannot hold.
_UNPRINTABLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_UNWANTED = re.compile(f"{_ESCAPE_SEQUENCE}|{_UNPRINTABLE}")


def strip_control_codes(text: str) -> str:
    """Without terminal escapes or control characters. Tabs stay, and every kind of line end becomes `\\n`."""
    if text.isprintable():
        return text
    return _UNWANTED.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str) -> str:
    return " ".join(strip_control_codes(text).split())


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
