"""Read one item of the `pip` key, following `-r` and `-c` files, so that a recipe stands on its own."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envdoctor.disk import text_of
from envdoctor.matrix.recipe import LocalPackage, Requirements
from envdoctor.matrix.references import References

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(.+)")
_OPTION = re.compile(
    r"--(pre|no-index|(index-url|extra-index-url|no-binary|only-binary)[ =]\S+)|-i \S+|(-f|--find-links)[ =]\w+://\S+"
)
_URL = re.compile(r"[\w+]+://\S+")
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2")
_MOST_NESTED_FILES = 10


def read_requirement(text: str, references: References, inside: Path = Path(), depth: int = 0) -> Requirements:
    return joined(_read_line(line, references, inside, depth) for line in _lines(text))


def joined(parts: Iterable[Requirements]) -> Requirements:
    parts = list(parts)
    fields = Requirements.__struct_fields__
    return Requirements(*(tuple(item for part in parts for item in getattr(part, field)) for field in fields))


def name_of(requirement: str) -> str:
    """The canonical name that a requirement starts with."""
    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0])


def _lines(text: str) -> Iterator[str]:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if line := re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip():
            yield line


def _read_line(line: str, references: References, inside: Path, depth: int) -> Requirements:
    if include := _INCLUDE.fullmatch(line):
        return _read_file(inside / include[2].strip("\"'"), references, depth, constrains="c" in include[1][:3])
    if _OPTION.fullmatch(line):
        return Requirements(options=(line,))
    line = re.sub(r"^(-e|--editable)[ =]*", "", line)
    if line.startswith("-"):
        raise ValueError(f'"{line}" is not an option that envdoctor passes on. Use pip_index, or name a wheel by path.')
    if _URL.fullmatch(line):
        return Requirements(named=(line,))
    path, bracket, extras = line.partition("[")
    if "://" not in line and (line.startswith(".") or "/" in path or path.endswith(_ARCHIVES)):
        path = os.path.normpath(inside / path)
        return Requirements(local=(LocalPackage(references.last_name(path), references.local(path), bracket + extras),))
    try:
        Requirement(line)
    except InvalidRequirement:
        raise ValueError(f'"{line}" is not one requirement. Write it like numpy==1.26.4, or ./folder.') from None
    return Requirements(named=(line,))


def _read_file(path: Path, references: References, depth: int, *, constrains: bool) -> Requirements:
    if depth >= _MOST_NESTED_FILES:
        raise ValueError(f'requirement files nest over {_MOST_NESTED_FILES} deep at "{path}". Does it include itself?')
    try:
        text = text_of(references.existing(str(path)).read_bytes())
    except OSError as error:
        raise ValueError(f'cannot read "{path}": {error.strerror}.') from None
    found = read_requirement(text, references, path.parent, depth + 1)
    return Requirements(constraints=found.named + found.constraints) if constrains else found
