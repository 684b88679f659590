"""Write the pattern that finds a measured message in pasted text, whatever its paths, numbers and line breaks."""

import re

from envdoctor.check.pasted.text import escape
from envdoctor.evidence.signatures import PATH, VARYING_WORD

_MAX_WORDS = 40
_NUMBER = r"(?=\w*\d|tmp)\w+(?:\W{1,9}(?=\w*\d)\w+){0,40}"
# A run of numbers, a function with its class, or a word.
_TOKEN = re.compile(rf"((?:\b(?:{VARYING_WORD.pattern}|tmp\.\w+)\b\W*)+)|([\w.<>]+\.)?(\w+)\(\)|(\w+)")


def spell(text: str) -> str:
    """Return a pattern for the text, which a terminal may have wrapped at any character."""
    return "\n?".join(map(escape, text))


def build_message_pattern(message: str) -> str:
    """Return a pattern for the words of a message, up to its second path."""
    pieces = []
    for piece in PATH.sub("\n", message).split("\n"):
        words = [_build_word_pattern(*groups) for groups in _TOKEN.findall(piece)[:_MAX_WORDS]]
        if words:
            pieces.append(r"\W{1,99}".join(words))
    return r"(?<![\w.])" + r"[\s\S]{1,300}?".join(pieces[:2]) + r"(?!\w)"


def _build_word_pattern(number: str, owner: str, function: str, word: str) -> str:
    if number:
        return _NUMBER
    if function:
        # Python names a function's class only since 3.10.
        return f"(?:{spell(owner)}\n?)?{spell(function)}" if owner else rf"(?:[\w.<>]+\.)?{spell(function)}"
    return spell(word)
