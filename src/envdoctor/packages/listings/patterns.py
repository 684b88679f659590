"""Patterns that find a package's name and version in any text, such as a part of a lock file in a bug report.

Every pattern is valid in Python and in JavaScript, and limits how often anything repeats.
"""

import re
from collections.abc import Iterator

FLAGS = re.MULTILINE | re.IGNORECASE | re.ASCII

_NAME = r"(\w[\w.+-]{0,99})"
_VERSION = r"(\d[\w.+!~:-]{0,99})"
_NO_DASH_VERSION = r"(\d[\w.+!]{0,99})"
_PIN = rf"{_NAME}(?:\[[\w,. -]{{1,99}}\])?={{1,3}}{_VERSION}(?:=[\w.+]{{1,99}})?"
_GAP = r"\s{0,40}"

INSTALL_LOG_LINE = r"\bSuccessfully installed .{1,50000}"
INSTALL_LOG_ITEM = rf" {_NAME}-{_NO_DASH_VERSION}(?= |$)"
ALREADY_INSTALLED = rf"\bRequirement already satisfied: (\w[\w.-]{{0,99}})[^\w.\n-].{{0,1000}} \({_VERSION}\)$"
CONDA_URL = (
    rf"^\w{{4,5}}://\S{{1,400}}/{_NAME}-{_NO_DASH_VERSION}-([\w.+]{{1,99}})\.(?:conda|tar\.bz2)(?:#\S{{1,99}})?$"
)

# Each is a scope and a pattern. If there is a scope, the pattern is used only on the text that the scope matches.
PATTERNS = (
    ("", rf"^ {{0,9}}(?:[-+] )?{_PIN}(?: {{0,9}}[;#\\].{{0,400}})?$"),  # pip freeze, uv's install log, conda's exports
    ("", rf"^ {{0,9}}{_NAME} {{2,99}}{_VERSION}(?: {{1,99}}\S{{1,300}}){{0,2}}$"),  # pip list, conda list
    ("", rf"^{_NAME} {_VERSION}$"),  # the widest row of pip list
    ("", rf"^{_NAME} \({_VERSION}\)$"),  # pip list before pip 10
    ("", rf"^Name: {_NAME}\nVersion: {_VERSION}$"),  # pip show
    ("", rf"^[ih]i  {_NAME}(?::\w{{1,20}})? {{1,99}}{_VERSION} "),  # dpkg -l
    ("", rf"^{_NAME}/\S{{1,200}} {_VERSION} \w{{1,20}} \[installed"),  # apt list
    ("", rf'^name = "{_NAME}"\nversion = "{_VERSION}"$'),  # uv.lock, poetry.lock, pylock.toml
    ("", rf'"name":{_GAP}"{_NAME}",[^{{}}]{{0,400}}?"version":{_GAP}"{_VERSION}"'),  # pip list and conda list as JSON
    ("", rf'"{_NAME}":{_GAP}\{{[^{{}}]{{0,50000}}?"version":{_GAP}"=={_VERSION}"'),  # Pipfile.lock
    ("", CONDA_URL),
    ("", ALREADY_INSTALLED),
    (INSTALL_LOG_LINE, INSTALL_LOG_ITEM),
)


def match_versions(text: str) -> Iterator[tuple[str, str]]:
    """Yield each name and version that the patterns find."""
    for scope, pattern in PATTERNS:
        for part in re.findall(scope, text, FLAGS) if scope else [text]:
            for match in re.finditer(pattern, part, FLAGS):
                yield match[1], match[2]
