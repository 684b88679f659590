"""Read one item of the `pip` key. Files named by `-r` and `-c` are read in, so that a recipe does not need them."""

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


def read_requirement(text: str, resolver: FileResolver, folder: Path = Path(), depth: int = 0) -> Requirements:
    """Parse an item of `pip`, or the text of a requirements file in `folder`."""
    return merge_requirements([_read_line(line, resolver, folder, depth) for line in _split_lines(text)])


def merge_requirements(parts: Iterable[Requirements]) -> Requirements:
    """Join several Requirements into one, in order."""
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


def _split_lines(text: str) -> Iterator[str]:
    """Yield the non-empty lines, with continued lines joined and without comments and hashes."""
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        content = re.sub(r"(^|\s)#.*|\s--hash[= ]\S+", "", line).strip()
        if content:
            yield content


def _read_line(line: str, resolver: FileResolver, folder: Path, depth: int) -> Requirements:
    """Parse one line: another file, an option, a local package or a named requirement."""
    if include := _INCLUDE.fullmatch(line):
        return _read_file(folder / include[2].strip("\"'"), resolver, depth, as_constraints="c" in include[1][:3])
    if _OPTION.fullmatch(line):
        return Requirements(options=(line,))
    line = re.sub(r"^(-e|--editable)[ =]*", "", line)
    if line.startswith("-"):
        raise ValueError(f'"{line}" is not an option that envdoctor passes on. Use pip_index, or name a wheel by path.')
    if file_url := _FILE_URL.fullmatch(line):
        return _read_local_package(folder / unquote(file_url[2]), file_url[1] or "", resolver)
    path, bracket, extras = line.partition("[")
    if "://" not in line and (line.startswith(".") or "/" in path.partition(";")[0] or path.endswith(_ARCHIVES)):
        return _read_local_package(folder / path, bracket + extras, resolver)
    if not (_PLAIN_PIN.fullmatch(line) or _URL.fullmatch(line)):
        _check_requirement(line)
    return Requirements(named=(line,))


def _read_local_package(path: Path, extras: str, resolver: FileResolver) -> Requirements:
    file = resolver.resolve_path(os.path.normpath(path))
    return Requirements(local=(LocalPackage(resolver.base_name(os.path.normpath(path)), file, extras),))


def _check_requirement(line: str) -> None:
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import, and seldom needed

    try:
        Requirement(line)
    except (InvalidRequirement, RecursionError):
        advice = "Write it like numpy==1.26.4, or ./folder."
        if line[:1] in "<>=!~":  # YAML has split a list item at its comma
            advice = 'Quote one that has a comma: "numpy>=1,<2".'
        raise ValueError(f'"{line}" is not one requirement. {advice}') from None


def _read_file(path: Path, resolver: FileResolver, depth: int, *, as_constraints: bool) -> Requirements:
    """Read the file of a `-r` or `-c` line."""
    if depth >= _MAX_NESTED_FILES:
        raise ValueError(f"requirement files nest over {_MAX_NESTED_FILES} deep. Does one include itself?")
    try:
        text = decode_text(resolver.find(str(path)).read_bytes())
    except OSError as error:
        raise ValueError(f'cannot read "{path}": {error.strerror}.') from None
    try:
        found = read_requirement(text, resolver, path.parent, depth + 1)
    except ValueError as error:
        if str(error).startswith('in "'):  # it already names the innermost file
            raise
        raise ValueError(f'in "{path}": {error}') from None
    if as_constraints:
        return Requirements(constraints=found.named + found.constraints)
    return found
