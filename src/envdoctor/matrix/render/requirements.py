"""Read one item of the `pip` key, following `-r` and `-c` files, so that a recipe stands on its own."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from envdoctor.matrix.recipe import LocalPackage, Requirements
from envdoctor.matrix.render.file_refs import FileResolver
from envdoctor.util.fs import decode_text

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(.+)")
_OPTION = re.compile(
    r"--(pre|no-index|(index-url|extra-index-url|no-binary|only-binary)[ =]\S+)|-i \S+|(-f|--find-links)[ =]\w+://\S+"
)
_URL = re.compile(r"[\w+]+://\S+")
_FILE_URL = re.compile(r"(?:[\w.-]+(\[[^]]*\])? ?@ ?)?file:(?://(?=/))?([^#\s]+)(?:#\S*)?")
_PLAIN_PIN = re.compile(r"[a-zA-Z0-9]+([-_.][a-zA-Z0-9]+)*(==[0-9]+(\.[0-9]+)*)?")
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2")
_MAX_NESTED_FILES = 10


def read_requirement(text: str, references: FileResolver, inside: Path = Path(), depth: int = 0) -> Requirements:
    return merge_requirements([_read_line(line, references, inside, depth) for line in _lines(text)])


def merge_requirements(parts: Iterable[Requirements]) -> Requirements:
    named: list[str] = []
    constraints: list[str] = []
    options: list[str] = []
    local: list[LocalPackage] = []
    for part in parts:
        named += part.named
        constraints += part.constraints
        options += part.options
        local += part.local
    return Requirements(tuple(named), tuple(constraints), tuple(options), tuple(local))


def _lines(text: str) -> Iterator[str]:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if line := re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip():
            yield line


def _read_line(line: str, references: FileResolver, inside: Path, depth: int) -> Requirements:
    if include := _INCLUDE.fullmatch(line):
        return _read_file(inside / include[2].strip("\"'"), references, depth, constrains="c" in include[1][:3])
    if _OPTION.fullmatch(line):
        return Requirements(options=(line,))
    line = re.sub(r"^(-e|--editable)[ =]*", "", line)
    if line.startswith("-"):
        raise ValueError(f'"{line}" is not an option that envdoctor passes on. Use pip_index, or name a wheel by path.')
    if frozen := _FILE_URL.fullmatch(line):
        return _local(inside / unquote(frozen[2]), frozen[1] or "", references)
    path, bracket, extras = line.partition("[")
    if "://" not in line and (line.startswith(".") or "/" in path.partition(";")[0] or path.endswith(_ARCHIVES)):
        return _local(inside / path, bracket + extras, references)
    if not (_PLAIN_PIN.fullmatch(line) or _URL.fullmatch(line)):
        _check_requirement(line)
    return Requirements(named=(line,))


def _local(path: Path, extras: str, references: FileResolver) -> Requirements:
    file = references.local(os.path.normpath(path))
    return Requirements(local=(LocalPackage(references.last_name(os.path.normpath(path)), file, extras),))


def _check_requirement(line: str) -> None:
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import, and seldom needed

    try:
        Requirement(line)
    except (InvalidRequirement, RecursionError):
        split = line[:1] in "<>=!~"
        advice = 'Quote one that has a comma: "numpy>=1,<2".' if split else "Write it like numpy==1.26.4, or ./folder."
        raise ValueError(f'"{line}" is not one requirement. {advice}') from None


def _read_file(path: Path, references: FileResolver, depth: int, *, constrains: bool) -> Requirements:
    if depth >= _MAX_NESTED_FILES:
        raise ValueError(f"requirement files nest over {_MAX_NESTED_FILES} deep. Does one include itself?")
    try:
        text = decode_text(references.existing(str(path)).read_bytes())
    except OSError as error:
        raise ValueError(f'cannot read "{path}": {error.strerror}.') from None
    try:
        found = read_requirement(text, references, path.parent, depth + 1)
    except ValueError as error:
        raise (error if str(error).startswith('in "') else ValueError(f'in "{path}": {error}')) from None
    return Requirements(constraints=found.named + found.constraints) if constrains else found
