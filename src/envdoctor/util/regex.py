"""Match users' regular expressions with a time limit. The dialect is Python's `re`, plus POSIX classes."""

import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache

from envdoctor.errors import EnvdoctorError

TIMEOUT_SECONDS = 2

_ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^\]\\])*+\]", re.DOTALL)
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[:(?P<name>\^?\w+):\]", re.DOTALL)


class RegexTimeoutError(EnvdoctorError):
    """A regular expression took longer than the time limit."""


def find_all(pattern: str, text: str) -> Iterator[str]:
    """Yield each match's first group, or the whole match if the pattern has no group."""
    import regex

    try:
        for match in regex.finditer(pattern, text, regex.MULTILINE, timeout=TIMEOUT_SECONDS):
            yield (match[1] if match.re.groups else match[0]) or ""
    except TimeoutError:
        raise RegexTimeoutError(
            f"the regular expression {pattern!r} took over {TIMEOUT_SECONDS} s; simplify it"
        ) from None
    except regex.error as error:
        raise EnvdoctorError(f"{pattern!r} is not a regular expression: {error}") from None


def find_first(pattern: str, text: str) -> str | None:
    """Return the first result of `find_all`, or None."""
    return next(find_all(pattern, text), None)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a user's pattern. Raise re.error if it is not valid."""
    with warnings.catch_warnings(action="ignore"):  # re warns about a [ inside a set
        return re.compile(expand_posix_classes(pattern), re.MULTILINE)


def expand_posix_classes(pattern: str) -> str:
    """Return the pattern with classes such as `[:alpha:]` written out, so that `re` and `regex` read it alike."""
    return _ESCAPE_OR_SET.sub(_expand_set, pattern)


def _expand_set(match: re.Match[str]) -> str:
    if match[0].startswith("\\"):
        return match[0]
    return "[" + _ESCAPE_OR_CLASS.sub(
        lambda part: _list_ranges(part["name"]) if part["name"] else part[0], match[0][1:]
    )


@cache
def _list_ranges(name: str) -> str:
    """Return the characters of a POSIX class as ranges, since a set cannot hold another set."""
    import regex

    characters = "".join(map(chr, range(sys.maxunicode + 1)))
    try:
        runs = regex.finditer(f"[[:{name}:]]+", characters)
    except regex.error:
        raise re.error(f"unknown character class [:{name}:]") from None
    return "".join(rf"\U{run.start():08x}-\U{run.end() - 1:08x}" for run in runs)
