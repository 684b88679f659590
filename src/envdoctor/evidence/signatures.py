"""Reduce raw output to clean lines, summaries and signatures.

One bug has the same signature in every environment, and two bugs have different ones.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile

from envdoctor.util.fs import content_hash

# Longer lines are data, not messages, and the cap keeps every pattern's time bounded.
MAX_LINE_LENGTH = 1000
MAX_SUMMARY_LENGTH = 300

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
# Wording that gets corrected from one release to the next.
FILLER_WORDS = frozenset(
    {"a", "an", "the", "is", "are", "was", "be", "been", "not", "to", "of", "in", "at", "on", "for", "has", "have"}
    | {"can", "cannot", "could", "t", "s", "do", "does", "did", "error", "fatal"}
)
SENTENCE_END = re.compile(r"(?<=[^.\s])[.!?] +(?=[A-Z])|[;,] did you mean")
QUALIFIER = re.compile(r"(?<![\w.<>])[\w.<>]+\.(?=\w+\(\))")
PATH = re.compile(r"(?<![^\s'\"(=])[^\s'\"(=/]*/[^\s'\"]*")
VARYING_WORD = re.compile(r"v?\d\w*|(?=[a-f]*\d)[0-9a-f]{4,}|tmp\w{6,}")
# A function that appears this often in one stack is recursing.
_RECURSION_COUNT = 8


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


def make_signature(*parts: object) -> str:
    """Return a short hash of the parts. Signatures are stored, so the same parts must always give the same hash."""
    return content_hash(*parts)[:12]


def normalize_message(message: str) -> list[str]:
    """Return the sorted significant words of the first sentence that has any.

    Filler words, numbers, addresses and paths are not significant.
    """
    for sentence in SENTENCE_END.split(message):
        words = _find_significant_words(sentence)
        if words:
            return words
    return []


def _find_significant_words(sentence: str) -> list[str]:
    sentence = PATH.sub(" ", QUALIFIER.sub("", sentence))
    # A quoted single letter is a name, although "a" is also a filler word.
    words = set(re.findall(r"['\"‘`]([^\W\d])['\"’`]", sentence))  # noqa: RUF001
    without_temporary_files = re.sub(r"(?<!\w)tmp\.\w+", " ", sentence)
    for word in re.findall(r"\w+", without_temporary_files):
        lowered = word.lower()
        if lowered not in FILLER_WORDS and not VARYING_WORD.fullmatch(lowered):
            words.add(lowered)
    return sorted(words)


def find_named_frame(frames: Sequence[str]) -> str:
    """Return the innermost frame that is not a top-level lambda, which has the same name in every program."""
    return next((name for name in frames if not name.startswith("{lambda}")), frames[0])


def find_crash_site(frames: Sequence[str]) -> str:
    """Return the name that identifies a crash, without the parts that vary from build to build."""
    counts = Counter(frames)
    site = find_named_frame(frames)
    # A recursion can overflow the stack in any of its functions, so the first in sort order represents them all.
    if counts[site] >= _RECURSION_COUNT and not site.startswith("["):
        site = min(name for name, count in counts.items() if count >= _RECURSION_COUNT - 1 and not name.startswith("["))
    if site.startswith("["):
        return f"[{strip_version(site[1:-1])}]"
    if site.startswith("__pyx_"):
        # Cython numbers the functions of a module.
        return re.sub(r"\d+", "", site)
    if site.startswith("_RN"):
        # A Rust name that stayed mangled holds a hash of the compiler's version.
        return re.sub(r"Cs[0-9A-Za-z]+_", "C", site)
    return re.sub(r"(?i)_(?:avx\w*|sse\d\w*|fma\d?|neon|asimd\w*|sve|x86_v\d)$", "", site)


def strip_version(file: str) -> str:
    """Remove the version from a file name such as `libfoo-1a2b3c4d.so.5.1`, `_foo.cpython-311.so` or `python3.11`."""
    return re.sub(r"(?:-[0-9a-f]{8}|(?<![-\d])[-\d]+)$", "", file.partition(".")[0]) or file
