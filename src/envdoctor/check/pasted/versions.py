"""Patterns that find versions and settings in pasted text.

Every pattern is valid in Python and in JavaScript, is used ignoring case, and limits how often anything repeats.
"""

import re
from collections.abc import Sequence

_NAME = r"([a-z0-9][\w.+-]{0,99})"
_LISTED = r"(\d[\w.+!~:-]{0,99})"
# Each gives a package's name and version. A package manager's listing is trusted more than a mention in prose.
LISTINGS = (
    rf"^ {{0,9}}(?:- )?{_NAME}={{1,3}}{_LISTED}(?:=\w{{1,99}})?(?: {{0,9}}[;#\\].{{0,200}})?$",  # freeze, conda export
    rf"^{_NAME} {{2,99}}{_LISTED}(?: {{1,99}}\S{{1,300}}){{0,2}}$",  # pip list, conda list
    rf"^{_NAME} {_LISTED}$",  # the widest row of pip list
    rf"^{_NAME} \({_LISTED}\)$",  # pip list before pip 10
    rf"^Name: {_NAME}\nVersion: {_LISTED}$",  # pip show
    rf"^[ih]i  {_NAME}(?::\w{{1,20}})? {{1,99}}{_LISTED} ",  # dpkg -l
    rf"^{_NAME}/\S{{1,200}} {_LISTED} \w{{1,20}} \[installed",  # apt list
)

_WORD_START = r"(?<![\w.+/-])"
_VERSION = r"v?(\d{1,9}(?:\.\w{1,30}){1,6}(?:[-+~][\w.+~-]{0,60}\w)?)(?!\w|\.[\w*])"
# The start of a shell command. Elsewhere "NAME=value" is often an error message's advice, and not what the user has.
_COMMAND = r"^(?:[^\n$#%]{0,80}[$#%] )?(?:(?:export|env|set|declare -x) )?(?:\w{1,99}=\S{0,200} ){0,9}"
_PARENTHESES = r"(?: ?\([^()\n]{0,80}\))?"
_SEPARATOR = rf"(?:[ _.]{{1,3}}version_{{0,2}})?{_PARENTHESES}[*'\"]{{0,3}}(?: is |[ :=|]{{1,40}}|-)[*'\" ]{{0,4}}"
_COMPILER_COMMANDS = {"gxx": ["g++", "c++"], "gcc": ["gcc"], "clangxx": ["clang++", "clang"], "gfortran": ["gfortran"]}


def build_version_patterns(names: Sequence[str]) -> list[str]:
    """Return patterns for "tensorflow version: 1.14.0", "g++ (Ubuntu 7.3.0-27) 7.3.0" and so on, the best first."""
    spellings = list(names)
    for name in names:
        spellings += _COMPILER_COMMANDS.get(name.partition("_")[0], [])
    alternatives = []
    for name in spellings:
        parts = [_escape(part) for part in re.split(r"[-_.]", name)]
        alternatives.append("[-_.]".join(parts))
    either = "|".join(dict.fromkeys(alternatives))
    patterns = [rf"{_WORD_START}(?:\w{{1,20}}-(?:\w{{1,20}}-)?linux-gnu-)?(?:{either}){_SEPARATOR}{_VERSION}"]
    if "python" in names:
        patterns.append(r"\bpython(\d\.\d{1,2})\b")
    return patterns


def build_setting_pattern(names: Sequence[str], values: Sequence[str] | None) -> str:
    """Return a pattern for "NAME=value" or "name: value".

    If `values` is None, any value matches, but only in a shell command that sets it.
    """
    either = "|".join(map(_escape, names))
    if values is None:
        return rf"{_COMMAND}(?:{either})=['\"]?([^\s'\"]{{0,199}}[^\s'\".,;)])"
    known = "|".join(map(_escape, sorted(values, key=len, reverse=True))) or "(?!)"
    return rf"{_WORD_START}(?:{either})\*{{0,2}} ?[:=][*'\" ]{{0,4}}({known})(?![\w+-]|\.\w)"


def _escape(text: str) -> str:
    """Escape text for a pattern. Unlike re.escape, this escapes only the characters that have a special meaning."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text)
