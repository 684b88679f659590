"""Patterns that find versions and settings in pasted text.

Every pattern is valid in Python and in JavaScript, and limits how often anything repeats.
"""

import re
from collections.abc import Sequence

from envdoctor.check.pasted.text import escape

_WORD_START = r"(?<![\w.+/-])"
_NUMBER = r"\d{1,9}(?:\.\w{1,30}){1,6}(?:[-+~][\w.+~-]{0,60}\w)?"
_VERSION = rf"v?({_NUMBER})(?!\w|\.[\w*])"
# The start of a shell command. Elsewhere "NAME=value" is often an error message's advice, and not what the user has.
_COMMAND = r"^(?:[^\n$#%]{0,80}[$#%] )?(?:(?:export|env|set|declare -x) )?(?:\w{1,99}=\S{0,200} ){0,9}"
_PARENTHESES = r"(?: ?\([^()\n]{0,80}\))?"
_SEPARATOR = rf"(?:[ _.]{{1,3}}version_{{0,2}})?{_PARENTHESES}[*'\"]{{0,3}}(?: is |[ :=|]{{1,40}}|-)[*'\" ]{{0,4}}"
_JAVA = ["openjdk", "java", "jdk"]
_NODE = ["node.js", "nodejs", "node"]
# What programs call themselves, by the start of the name of an axis or its package.
_PROGRAM_NAMES = {
    "gxx": ["g++", "c++"],
    "gcc": ["gcc"],
    "clangxx": ["clang++", "clang"],
    "gfortran": ["gfortran"],
    **dict.fromkeys(_JAVA, _JAVA),
    **dict.fromkeys(_NODE, _NODE),
}
SHM_SIZE = r"^\S{1,40} +(\d{1,6}[KMGT]) .{1,80} /dev/shm$"  # df -h

# Text that names a value which the user need not have.
NOT_OWNED_RULES = (
    (r"(?:^| )# .*|^#[A-Za-z][\w.-]{0,99}==.*", ""),  # comments
    (r"\b(?:pip3?|uv|conda|mamba|poetry|pipenv|apt|apt-get) (?:install|add) .*", ""),
    # Advice, such as "You might be able to fix this with:" above an `export` command.
    (r"\b(?:[Tt]ry|might|may|can|should|suggest\w*)\b.{0,200}:(?:\n+(?:export |set )?\w{1,99}=[^=].*){1,9}", ""),
    (r"(?<!\S)\S{1,500}\.(?:whl|tar\.gz|tar\.bz2|conda)\b\S*", ""),
    (r"\b(?:env -u|export -n) ", "unset "),
)
# Makes a pattern match only a line that says nothing else, but for a date or the command that a variable is for.
WHOLE_LINE = r"""^[-*| ]*(?:{})[*'"|. ]*(?:\(?\d+-\d+-\d+\)?|(?<=unset )[\w -]+|(?<= )(?:\S*/|python)[\w./ -]*)?$"""
LEADING_VERSION = r"^v?(\d(?:[\w.+~:!-]*\w)?)"
# What follows a value in a version that is not a build of it: a pre-release, or commits after it.
NOT_A_BUILD = r"^[-.](?:alpha|beta|rc|dev|pre|[ab]\d)|-\d+-g[0-9a-f]{3}"
# `__version__` often says 2.0.0-rc1 where pip says 2.0.0rc1.
SPELLING_RULES = ((r"-dev(?=\d)", ".dev"), (r"-rc(?=\d)", "rc"))
# These make versions sort as text, once their numbers have one width. "!" sorts before the end, which is "#".
SORT_RULES = (
    (r"^v", ""),
    (r"^(?!\d+:)", "0:"),
    (r"[-.]?dev", "!!"),
    (r"\.post", ","),
    (r"~|(?<=\d)[-.]?(?=alpha|beta|rc|pre|[ab]\d)", "!"),
    (r"(?:\.0+){1,9}(?![\d.])", ""),
    (r"$", "#"),
)


def build_version_patterns(names: Sequence[str]) -> list[str]:
    """Return patterns for "tensorflow version: 1.14.0", "g++ (Ubuntu 7.3.0-27) 7.3.0" and so on, the best first."""
    spellings = list(names)
    for name in names:
        spellings += _PROGRAM_NAMES.get(re.split(r"[-_]", name)[0], [])
    alternatives = []
    for name in spellings:
        parts = [escape(part) for part in re.split(r"[-_.]", name)]
        alternatives.append("[-_.]".join(parts))
    either = "|".join(dict.fromkeys(alternatives))
    program = rf"{_WORD_START}(?:\w{{1,20}}-(?:\w{{1,20}}-)?linux-gnu-)?(?:{either})"
    # After "from 1.0 to 2.0", the user has 2.0.
    earlier = rf"(?:(?:from )?v?{_NUMBER} (?:to|->|=>|\u2192) (?:(?:{either}) )?)?"
    patterns = [program + _SEPARATOR + earlier + _VERSION]
    if "python" in names:
        patterns.append(r"\bpython(\d\.\d{1,2})\b")
    return patterns


def build_setting_pattern(names: Sequence[str], values: Sequence[str] | None) -> str:
    """Return a pattern for "NAME=value" or "name: value".

    If `values` is None, any value matches, but only in a shell command that sets it. `unset NAME` gives "unset".
    """
    either = "|".join(map(escape, names))
    if values is None:
        unset = rf"(?:{_COMMAND}|[;&] ?)(?=unset (?:[\w-]{{1,99}} ){{0,9}}(?:{either})(?![\w=]))"
        return rf"(?:{_COMMAND}(?:{either})=['\"]?|{unset})([^\s'\"]{{0,199}}[^\s'\".,;)])"
    known = "|".join(map(escape, sorted(values, key=len, reverse=True))) or "(?!)"
    return rf"{_WORD_START}(?:{either})\*{{0,2}} ?[:=][*'\" ]{{0,4}}({known})(?![\w+-]|\.\w)"
