"""Build the data that the scripts in browser/ need to give the same answers as `envdoctor check`."""

import re
from typing import Any

import msgspec

from envdoctor.check import model
from envdoctor.check.data import sentences
from envdoctor.check.data.build import build_check_data
from envdoctor.check.pasted import listings, stacks, text
from envdoctor.evidence.stacks import frames
from envdoctor.results.model import Results

# The scripts get the public constants of these modules, under the same names.
_SYNTAX = {
    name: value
    for module in (model, sentences, frames, listings, stacks, text)
    for name, value in vars(module).items()
    if re.fullmatch(r"[A-Z][A-Z_]+", name)
}

# An escape, a set, or something that JavaScript writes in another way.
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?P<|\(\?P=\w+\)|\{,(?=\d)", re.DOTALL)
_SPELLINGS = {r"\A": "(?<![^])", r"\Z": "(?![^])", r"\z": "(?![^])", "(?P<": "(?<", "{,": "{0,"}
_LEADING_FLAGS = re.compile(r"\(\?([aimsu]+)\)")
# JavaScript accepts these, but with another meaning.
_MISREAD = re.compile(r"(?<!\\)(?:\\\\)*\\(?![AZzbBdDsSwWfnrtvxu])[A-Za-z]|\[:\^?[a-z]+:\]|\{[\d<=+]*[eids]\b")


def build_page_data(results: Results) -> dict[str, Any]:
    """Return the check data, the built-in patterns and sentences, and the matrix's own patterns, ready for JSON."""
    data = build_check_data(results)
    patterns = []
    for axis in data.axes:
        patterns += axis.recognize
        for value in axis.values:
            patterns += value.recognize
    for finding in data.findings:
        patterns += finding.shown.recognize
    translations = [(pattern, translate_pattern(pattern)) for pattern in dict.fromkeys(patterns)]
    return {**msgspec.to_builtins(data), "syntax": msgspec.to_builtins(_SYNTAX), "patterns": translations}


def translate_pattern(pattern: str) -> tuple[str, str] | None:
    """Return the source and flags of the RegExp for a Python pattern, or None if JavaScript would misread it.

    The page also skips a pattern that JavaScript refuses.
    """
    if _MISREAD.search(pattern):
        return None
    leading = _LEADING_FLAGS.match(pattern)
    flags = leading[1] if leading else ""

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("["):
            return re.sub(r"^(\[\^?)\]", r"\1\\]", token)
        if token.startswith("(?P="):
            return rf"\k<{token[4:-1]}>"
        return _SPELLINGS.get(token, token)

    source = _TOKEN.sub(translate, pattern[leading.end() if leading else 0 :])
    return source, "gm" + "".join(flag for flag in "is" if flag in flags)
