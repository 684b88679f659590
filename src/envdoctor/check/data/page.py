"""Build the data that the scripts in browser/ need to give the same answers as `envdoctor check`."""

import re
from typing import Any

import msgspec

from envdoctor.check.data import sentences
from envdoctor.check.data.build import build_check_data
from envdoctor.check.data.model import LIMITS, NOT_INSTALLED, VERBS_WORST_FIRST
from envdoctor.check.pasted import stacks, text, versions, words
from envdoctor.evidence.stacks import frames
from envdoctor.packages.listings.patterns import PATTERNS
from envdoctor.results.model import Results

_SYNTAX = {
    "sentences": sentences.SENTENCES,
    "verbs": VERBS_WORST_FIRST,
    "notInstalled": NOT_INSTALLED,
    "limits": LIMITS,
    "maxNamed": sentences.MAX_NAMED,
    "maxCharacters": text.MAX_CHARACTERS,
    "cleanupRules": text.CLEANUP_RULES,
    "descriptionRules": text.DESCRIPTION_RULES,
    "platforms": text.PLATFORMS,
    "traces": text.TRACES,
    "trouble": text.TROUBLE,
    "phraseRules": words.PHRASE_RULES,
    "wordRules": words.WORD_RULES,
    "listings": PATTERNS,
    "notOwnedRules": versions.NOT_OWNED_RULES,
    "conditionalRules": versions.CONDITIONAL_RULES,
    "statement": versions.STATEMENT,
    "leadingVersion": versions.LEADING_VERSION,
    "notABuild": versions.NOT_A_BUILD,
    "spellingRules": versions.SPELLING_RULES,
    "sortRules": versions.SORT_RULES,
    "maxFrameLines": stacks.MAX_FRAME_LINES,
    "siteDepth": stacks.SITE_DEPTH,
    "frameLine": stacks.FRAME_LINE,
    "afterName": stacks.AFTER_NAME,
    "fromLibrary": stacks.FROM_LIBRARY,
    "unnamedFrame": stacks.UNNAMED_FRAME,
    "nameRewrites": frames.NAME_REWRITES,
    "rewriteRounds": frames.REWRITE_ROUNDS,
    "commonFunctions": "|".join((*frames.RUNTIME_FUNCTIONS, stacks.COMMON_FRAME)),
    "runtimeLibraries": "|".join((*frames.RUNTIME_LIBRARIES, stacks.APPLE_RUNTIME)),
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
        patterns += finding.recognize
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
