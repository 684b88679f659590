"""Find the errors of compilers, linkers and dependency resolvers."""

import re
from collections.abc import Sequence

from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import normalize_message
from envdoctor.results.failures import ErrorParts

_COMPILER = re.compile(
    r"(?:[^\s:]*/)?(?P<text>(?:[^\s:/]+:\d+(?::\d+)?|<[\w -]+>|cc1\w*|[\w.+-]*(?:gcc|cc|\+\+|clang|lld)[-\d.]*): "
    r"(?:fatal |internal compiler )?[Ee]rror: (?P<message>.+))"
)
_RUSTC = re.compile(r"(?P<text>error\[E\d+\]: (?P<message>.+))")
_LINKER = re.compile(
    r"(?P<text>(?P<message>undefined reference to .+|multiple definition of [^;]+|cannot find -l[^\s:]+))"
)
_LINKER_EXIT = re.compile(r"linker command failed|ld returned \d+ exit status")
_RESOLVER = re.compile(r"No solution found when resolving|Cannot solve the request|have unmet dependencies")
_TREE_PREFIX = re.compile(r"^[\s×│├╰└─▶]*(?:cause: |Caused by: |error: )?")
_MAX_CONFLICT_LINES = 8


def find_compiler_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first error of a compiler or linker. Later ones are mostly caused by it."""
    for line in map(str.strip, lines):
        match = _COMPILER.match(line) or _RUSTC.match(line) or _LINKER.search(line)
        if match and not _LINKER_EXIT.search(line):
            # A missing header is named by its path, which normalize_message would drop if it kept its slashes.
            message = re.sub(r"^\S+(?=: No such file)", lambda path: path[0].replace("/", " "), match["message"])
            place = re.match(r"(?:([^\s:]+:\d+)(?::\d+)?: (?=(?:fatal )?error: ))?(.*)", match["text"])
            parts = ErrorParts(message=place[2], place=place[1] or "") if place else None
            return ErrorMatch(match["text"], ("compiler", normalize_message(message.partition(" [-")[0])), parts=parts)
    return None


def find_resolver_conflict(lines: Sequence[str]) -> ErrorMatch | None:
    """Return a resolver's explanation of a conflict, joined from the lines below its heading."""
    for index, line in enumerate(lines):
        if _RESOLVER.search(line):
            parts = [line.partition(": ")[2] if "Cannot solve" in line else ""]
            for below in lines[index + 1 : index + 1 + _MAX_CONFLICT_LINES]:
                if not re.match(r"[\s│├╰└]", below) or re.match(r"\s*(?:hint|help):", below):
                    break
                parts.append(_TREE_PREFIX.sub("", below))
            text = " ".join(parts).strip() or _TREE_PREFIX.sub("", line)
            return ErrorMatch(text, ("resolver", normalize_message(text)))
    return None
