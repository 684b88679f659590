"""What stays the same when one bug shows in two environments, and differs between two bugs."""

import re
from collections import Counter
from collections.abc import Sequence

from envdoctor.util.fs import content_hash

# Wording that gets corrected from one release to the next.
_FILLER = frozenset(
    {"a", "an", "the", "is", "are", "was", "be", "been", "not", "to", "of", "in", "at", "on", "for", "has", "have"}
    | {"can", "cannot", "could", "t", "s", "do", "does", "did", "error", "fatal"}
)
_SENTENCE_END = re.compile(r"(?<=[^.\s])[.!?] +(?=[A-Z])|[;,] did you mean")
_QUALIFIER = re.compile(r"(?<![\w.<>])[\w.<>]+\.(?=\w+\(\))")
_PATH = re.compile(r"(?<![^\s'\"(=])[^\s'\"(=/]*/[^\s'\"]*")
_VARYING = re.compile(r"v?\d\w*|(?=[a-f]*\d)[0-9a-f]{4,}|tmp\w{6,}")
# A function that appears this often in one stack is recursing.
_RECURSION = 8


def make_signature(*parts: object) -> str:
    return content_hash(*parts)[:12]


def normalize_message(message: str) -> list[str]:
    """The words of a message's first telling sentence, without filler, numbers, addresses or paths."""
    return next(filter(None, map(_words, _SENTENCE_END.split(message))), [])


def _words(sentence: str) -> list[str]:
    sentence = _PATH.sub(" ", _QUALIFIER.sub("", sentence))
    words = re.findall(r"\w+", re.sub(r"(?<!\w)tmp\.\w+", " ", sentence))
    # A quoted single letter is a name, although "a" is also filler.
    quoted = re.findall(r"['\"‘`]([^\W\d])['\"’`]", sentence)  # noqa: RUF001
    return sorted({word for word in map(str.lower, words) if _telling(word)}.union(quoted))


def _telling(word: str) -> bool:
    return word not in _FILLER and not _VARYING.fullmatch(word)


def first_named(frames: Sequence[str]) -> str:
    """A lambda outside any function has the same name in every program, so its caller stands for it."""
    return next((name for name in frames if not name.startswith("{lambda}")), frames[0])


def crash_site(frames: Sequence[str]) -> str:
    """The frame that names a crash. A stack overflows anywhere in its cycle, so one member stands for all."""
    counts = Counter(frames)
    site = first_named(frames)
    if counts[site] >= _RECURSION and not site.startswith("["):
        site = min(name for name, count in counts.items() if count >= _RECURSION - 1 and not name.startswith("["))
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
    """`libfoo-1a2b3c4d.so.5.1`, `_foo.cpython-311.so` or `python3.11` without what releases change."""
    return re.sub(r"(?:-[0-9a-f]{8}|(?<![-\d])[-\d]+)$", "", file.partition(".")[0]) or file
