"""Where versions and settings stand in pasted text.

Every pattern is valid in Python and in JavaScript, is applied without regard to case, and bounds its repeats.
"""

import re
from collections.abc import Sequence

_NAME = r"([a-z0-9][\w.+-]{0,99})"
_LISTED = r"(\d[\w.+!~:-]{0,99})"
# Each gives a package's name and version. A package manager's own listing outranks any mention in prose.
LISTINGS = (
    rf"^ {{0,9}}(?:- )?{_NAME}={{1,3}}{_LISTED}(?:=\w{{1,99}})?(?: {{0,9}}[;#\\].{{0,200}})?$",  # freeze, conda export
    rf"^{_NAME} {{2,99}}{_LISTED}(?: {{1,99}}\S{{1,300}}){{0,2}}$",  # pip list, conda list
    rf"^{_NAME} {_LISTED}$",  # the widest row of pip list
    rf"^{_NAME} \({_LISTED}\)$",  # pip list before pip 10
    rf"^Name: {_NAME}\nVersion: {_LISTED}$",  # pip show
    rf"^[ih]i  {_NAME}(?::\w{{1,20}})? {{1,99}}{_LISTED} ",  # dpkg -l
    rf"^{_NAME}/\S{{1,200}} {_LISTED} \w{{1,20}} \[installed",  # apt list
)

_BEFORE = r"(?<![\w.+/-])"
_VERSION = r"v?(\d{1,9}(?:\.\w{1,30}){1,6}(?:[-+~][\w.+~-]{0,60}\w)?)(?!\w|\.[\w*])"
# The start of a shell command. Elsewhere "NAME=value" is often an error message's advice, and not what the user has.
_COMMAND = r"^(?:[^\n$#%]{0,80}[$#%] )?(?:(?:export|env|set|declare -x) )?(?:\w{1,99}=\S{0,200} ){0,9}"
_ASIDE = r"(?: ?\([^()\n]{0,80}\))?"
_JOINER = rf"(?:[ _.]{{1,3}}version_{{0,2}})?{_ASIDE}[*'\"]{{0,3}}(?: is |[ :=|]{{1,40}}|-)[*'\" ]{{0,4}}"
_COMPILERS = {"gxx": ["g++", "c++"], "gcc": ["gcc"], "clangxx": ["clang++", "clang"], "gfortran": ["gfortran"]}


def version_patterns(names: Sequence[str]) -> list[str]:
    """For "tensorflow version: 1.14.0", "g++ (Ubuntu 7.3.0-27) 7.3.0" and the like; the surest first."""
    spellings = [*names, *(alias for name in names for alias in _COMPILERS.get(name.partition("_")[0], ()))]
    either = "|".join(dict.fromkeys("[-_.]".join(map(_literal, re.split(r"[-_.]", name))) for name in spellings))
    patterns = [rf"{_BEFORE}(?:\w{{1,20}}-(?:\w{{1,20}}-)?linux-gnu-)?(?:{either}){_JOINER}{_VERSION}"]
    if "python" in names:
        patterns.append(r"\bpython(\d\.\d{1,2})\b")
    return patterns


def setting_pattern(names: Sequence[str], values: Sequence[str] | None) -> str:
    """For "NAME=value" or "name: value". With no `values`, any word counts, but only as a shell would set it."""
    either = "|".join(map(_literal, names))
    if values is None:
        return rf"{_COMMAND}(?:{either})=['\"]?([^\s'\"]{{0,199}}[^\s'\".,;)])"
    known = "|".join(map(_literal, sorted(values, key=len, reverse=True))) or "(?!)"
    return rf"{_BEFORE}(?:{either})\*{{0,2}} ?[:=][*'\" ]{{0,4}}({known})(?![\w+-]|\.\w)"


def _literal(text: str) -> str:
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", text)
