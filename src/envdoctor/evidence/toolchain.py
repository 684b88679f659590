"""What compilers, linkers and resolvers say when they give up."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import normalize_message

_COMPILER = re.compile(
    r"(?:[^\s:]*/)?(?P<shown>(?:[^\s:/]+:\d+(?::\d+)?|<[\w -]+>|cc1\w*|[\w.+-]*(?:gcc|cc|\+\+|clang|lld)[-\d.]*): "
    r"(?:fatal |internal compiler )?[Ee]rror: (?P<message>.+))"
)
_RUSTC = re.compile(r"(?P<shown>error\[E\d+\]: (?P<message>.+))")
_LINKER = re.compile(
    r"(?P<shown>(?P<message>undefined reference to .+|multiple definition of [^;]+|cannot find -l[^\s:]+))"
)
_DRIVER = re.compile(r"linker command failed|ld returned \d+ exit status")
_RESOLVER = re.compile(r"No solution found when resolving|Cannot solve the request|have unmet dependencies")
_DRAWING = re.compile(r"^[\s×│├╰└─▶]*(?:cause: |Caused by: |error: )?")
_CONFLICT_LINES = 8


def compiler_error(lines: Sequence[str]) -> ErrorMatch | None:
    """The first, since later ones mostly follow from it."""
    for line in map(str.strip, lines):
        match = _COMPILER.match(line) or _RUSTC.match(line) or _LINKER.search(line)
        if match and not _DRIVER.search(line):
            # A missing header is named by its path, which a gist would drop.
            message = re.sub(r"^\S+(?=: No such file)", lambda path: path[0].replace("/", " "), match["message"])
            return ErrorMatch(match["shown"], ("compiler", normalize_message(message.partition(" [-")[0])))
    return None


def resolver_conflict(lines: Sequence[str]) -> ErrorMatch | None:
    """The explanation, which resolvers wrap over the lines below their heading."""
    for index, line in enumerate(lines):
        if _RESOLVER.search(line):
            parts = [line.partition(": ")[2] if "Cannot solve" in line else ""]
            for below in lines[index + 1 : index + 1 + _CONFLICT_LINES]:
                if not re.match(r"[\s│├╰└]", below) or re.match(r"\s*(?:hint|help):", below):
                    break
                parts.append(_DRAWING.sub("", below))
            text = " ".join(parts).strip() or _DRAWING.sub("", line)
            return ErrorMatch(text, ("resolver", normalize_message(text)))
    return None
