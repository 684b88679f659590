"""Turn the paths and URLs in a recipe into FileRefs, also in the items of the `pip` key.

Files named by `-r` and `-c` are read in, so that a recipe does not need them.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from envdoctor.errors import closest_match, suggest
from envdoctor.matrix import scalars
from envdoctor.matrix.local_files import hash_path
from envdoctor.matrix.recipe import PUBLISH, FileRef, LocalPackage, Requirements
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import read_project_name

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*(.+)")
_EDITABLE = re.compile(r"(?:-e|--editable)[ =]*(.+)")
# One option at the start of a line. A line may have several.
_OPTION = re.compile(
    r"(?:--(?:pre|no-deps|no-index|prefer-binary|require-hashes)"
    r"|(?P<flag>-[if]|--(?:index-url|index|extra-index-url|find-links|trusted-host|no-binary|only-binary|use-feature))"
    r"""(?P<gap>=| +|(?<=-[if]))(?P<value>"[^"]+"|'[^']+'|[^\s-]\S*))(?: +|$)"""
)
_LOCATION_FLAGS = ("-i", "--index", "--index-url", "--extra-index-url", "-f", "--find-links")
# These change only how pip itself works.
_IGNORED_OPTIONS = ("--require-hashes", "--use-feature")
_URL = re.compile(r"[\w+]+://\S+")
_FILE_URL = re.compile(r"(?:[\w.-]+(\[[^]]*\])? ?@ ?)?file:(?://(?=/))?([^#\s]+)(?:#\S*)?")
_PLAIN_PIN = re.compile(r"[a-zA-Z0-9]+([-_.][a-zA-Z0-9]+)*(==[0-9]+(\.[0-9]+)*)?")
_ARCHIVES = (".whl", ".tar.gz", ".zip", ".tar.bz2")
_MAX_NESTED_FILES = 10


def locate_remote(remote: str, folder: Path) -> str:
    """Return a git URL as it is, and a path as an absolute one."""
    return remote if ":" in remote else os.path.realpath(folder / remote)


class FileResolver:
    """Resolves paths relative to the matrix file. Each path is hashed once, however many cells name it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.resolve_path = cache(self._resolve_path)
        self.resolve_history = cache(self._resolve_history)

    def _resolve_path(self, path: str) -> FileRef:
        """Return a reference to a local file or folder, with the hash of its content."""
        try:
            return FileRef(path=path, digest=hash_path(self.find(path)))
        except OSError as error:
            raise ValueError(f'cannot read "{path}": {error.strerror}.') from None

    def _resolve_history(self, path: str) -> FileRef | None:
        """Return a reference to the git history of a project, if its build asks git."""
        from envdoctor.matrix.git_history import hash_history  # slow to import, and seldom needed

        try:
            digest = hash_history(self.find(path))
        except OSError as error:
            raise ValueError(f'cannot read the git history of "{path}": {error.strerror}.') from None
        return FileRef(path, digest, is_history=True) if digest else None

    def find(self, path: str) -> Path:
        """Return the full path of a file or folder. Raise ValueError, with advice, if it does not exist."""
        full_path = self.folder / path
        if path and (full_path.is_file() or full_path.is_dir()):
            return full_path
        advice = "Paths are relative to the matrix file."
        if "\\" in path:
            advice = "Write / between folders."
        elif full_path.parent.is_dir():
            match = closest_match(full_path.name, [sibling.name for sibling in full_path.parent.iterdir()])
            if match:
                advice = f'Did you mean "{Path(path).with_name(match)}"?'
        raise ValueError(f'no file or folder "{path}". {advice}')

    def base_name(self, path: str) -> str:
        """Return the last part of a path. For "." and "..", return the folder's real name."""
        name = Path(path).name
        return (self.folder / path).resolve().name if name in ("", "..") else name

    def resolve_entry(self, keys: dict[str, str], *, git_allowed: bool) -> FileRef:
        """Return the reference for an entry of `files` or `sources`: a path, a download or a git checkout."""
        if keys.keys() == {"path"}:
            return self.resolve_path(keys["path"])
        if keys.keys() == {"path", "publish"}:
            if keys["publish"] not in PUBLISH:
                raise ValueError(f'"{keys["publish"]}" is not a value of publish. {suggest(keys["publish"], PUBLISH)}')
            if keys["publish"] == "needed" and not self.find(keys["path"]).is_dir():
                raise ValueError('"publish: needed" is for a folder. For a file, write always or never.')
            return replace(self.resolve_path(keys["path"]), publish=keys["publish"])
        if keys.keys() == {"url", "sha256"}:
            return FileRef(url=scalars.web_url(keys["url"]), sha256=scalars.sha256(keys["sha256"]).lower())
        if keys.keys() - {"submodules"} == {"git", "ref"} and git_allowed:
            remote = locate_remote(scalars.git_word(keys["git"]), self.folder)
            submodules = scalars.boolean(keys.get("submodules", "true"))
            return FileRef(git=remote, ref=scalars.git_word(keys["ref"]), submodules=submodules)
        forms = "a path, {url, sha256} or {git, ref}" if git_allowed else "a path or {url, sha256}"
        raise ValueError(f"this has {' and '.join(keys) or 'no keys'}. Give {forms}.")


def read_requirement(text: str, resolver: FileResolver, folder: Path = Path(), depth: int = 0) -> Requirements:
    """Parse an item of `pip`, or the text of a requirements file in `folder`."""
    return merge_requirements([_read_line(line, resolver, folder, depth) for line in _split_lines(text)])


def merge_requirements(parts: Sequence[Requirements]) -> Requirements:
    """Join several Requirements into one, in order."""
    return Requirements(
        named=tuple(line for part in parts for line in part.named),
        constraints=tuple(line for part in parts for line in part.constraints),
        options=tuple(option for part in parts for option in part.options),
        local=tuple(package for part in parts for package in part.local),
    )


def _split_lines(text: str) -> Iterator[str]:
    """Yield the non-empty lines, with continued lines joined and without comments and hashes."""
    for line in re.sub(r"\\(\r\n|\r|\n)", " ", text).splitlines():
        content = re.sub(r"(^|\s)#.*|\s--hash[= ]+\S+", "", line).strip()
        if content:
            yield content


def _read_line(line: str, resolver: FileResolver, folder: Path, depth: int) -> Requirements:
    """Parse one line: another file, an option, a local package or a named requirement."""
    if include := _INCLUDE.fullmatch(line):
        return _read_file(folder / include[2].strip("\"'"), resolver, depth, as_constraints="c" in include[1][:3])
    if editable := _EDITABLE.fullmatch(line):
        line = editable[1].strip("\"'")
        if ":" not in line:  # always a folder, and never a name on an index
            path, bracket, extras = line.partition("[")
            return _read_local_package(folder / path, bracket + extras, resolver)
    if line.startswith("-"):
        return Requirements(options=tuple(_read_options(line, resolver, folder)))
    if file_url := _FILE_URL.fullmatch(line):
        return _read_local_package(folder / unquote(file_url[2]), file_url[1] or "", resolver)
    path, bracket, extras = line.partition("[")
    if "://" not in line and (line.startswith(".") or "/" in path.partition(";")[0] or path.endswith(_ARCHIVES)):
        return _read_local_package(folder / path, bracket + extras, resolver)
    if not (_PLAIN_PIN.fullmatch(line) or _URL.fullmatch(line)):
        _check_requirement(line)
    return Requirements(named=(line,))


def _read_options(line: str, resolver: FileResolver, folder: Path) -> Iterator[str]:
    """Yield each option on a line. A folder of packages becomes a file: URL."""
    while line:
        option = _OPTION.match(line)
        if not option:
            raise ValueError(f'"{line}" is not an option that envdoctor passes on. Remove it, or run pip in "setup".')
        line = line[option.end() :]
        if option[0].startswith(_IGNORED_OPTIONS):
            continue
        if not option["flag"]:
            yield option[0].strip()
            continue
        value = option["value"].strip("\"'")
        if option["flag"] in _LOCATION_FLAGS and not re.search(r"://|^\$\{", value):
            value = resolver.find(str(folder / value)).resolve().as_uri()
        yield f"{option['flag']}{option['gap'][:1] or ' '}{value}"


def _read_local_package(path: Path, extras: str, resolver: FileResolver) -> Requirements:
    place = os.path.normpath(path)
    file, history = resolver.resolve_path(place), resolver.resolve_history(place)
    project = read_project_name(resolver.folder / path)
    return Requirements(local=(LocalPackage(resolver.base_name(place), file, extras, project, history),))


def _check_requirement(line: str) -> None:
    from packaging.requirements import InvalidRequirement, Requirement  # slow to import, and seldom needed

    try:
        Requirement(line)
    except (InvalidRequirement, RecursionError):
        advice = "Write it like numpy==1.26.4, or ./folder."
        if line[:1] in "<>=!~":  # YAML has split a list item at its comma
            advice = 'Quote one that has a comma: "numpy>=1,<2".'
        elif " --" in line:
            advice = 'Options for one package, such as --config-settings, are not supported. Run pip in "setup".'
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
        return Requirements(constraints=found.named + found.constraints, options=found.options)
    return found
