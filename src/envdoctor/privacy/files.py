"""The rule for files: one may leave if the user named it or it is needed, unless it is ignored, hidden or secret."""

import io
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath

from msgspec import Struct

from envdoctor.privacy.redaction import PASSWORD_WORD, TOKEN, hide_registered, is_secret_name, is_switch, looks_random
from envdoctor.util.fs import decode_text
from envdoctor.util.text import escape_bytes

_MAX_READ_BYTES = 16 << 20
_CODE = re.compile(r".+\.(?:py[ixw]?|px[di]|c|cc|cpp|cxx|cu|h|hh|hpp|inc|in|f|f90|rs|go|java|js|ts|s|i|cmake)", re.I)
_BUILD_FILE = re.compile(
    r"pyproject\.toml|setup\.(?:py|cfg)|MANIFEST\.in|PKG-INFO|(?:README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|VERSION).*"
    r"|.*requirements.*\.txt|Makefile|CMakeLists\.txt|meson[._].*|Cargo\.(?:toml|lock)|tox\.ini|pytest\.ini"
)
_NOT_BUILT = re.compile(r"(?:tests?|docs?|examples?|benchmarks?)/")
_SECRET_FILE = re.compile(
    r"(?:^|[\W_])(?:credentials?|secrets?|api_?keys?|id_[rd]sa|id_ecdsa|id_ed25519)(?:[\W_]|$)"
    r"|(?:^|[\W_])(?:passwords?|passwd|token)(?:\.|$)|\.(?:env|key|p12|pfx|jks|kdbx|tfstate)$",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?:\s|\\n)")
_URL_LOGIN = re.compile(r"://([^/\s\"'@:]{0,256})(?::([^/\s\"'@]{1,256}))?@")
# An example of a URL with a login, and what stands for a password.
_DOCSTRING = re.compile(r'(?s):\n *r?""".*?"""')
_PLACEHOLDER = re.compile(r"[$%{<\[*].*|pass(?:word|wd)?|pwd?|secret|token|foo|bar|baz|null|none|\w", re.IGNORECASE)
_KEY_OF_SERVICE = re.compile(rf"(?<![\w+/-])(?:(?:[a-z]{{2,10}}[_-]){{1,3}}{TOKEN}|AKIA[A-Z0-9]{{16}})(?![\w+/-])")
_NAME = rf"(?:(?i:{PASSWORD_WORD})|_KEY)"
_LITERAL = re.compile(rf"""{_NAME}["']?[ \t]*[=:][ \t]*["']([^\s"']{{8,200}})["']""")
# A line of an INI, YAML or similar file. In code, the value would be a variable.
_SETTING = re.compile(rf"""(?m)^[ \t]*([\w.-]{{0,60}}{_NAME})["']?[ \t]*[=:][ \t]*["']?([^\s"']{{6,200}})["']?\s*$""")
_GIT_SECONDS = 120
_GIT_MARKS = (".git", ".gitignore")
_LIST_KEPT = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
# git sets these for its hooks. They would point a git command at another repository than the one that it is given.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class Selection(Struct, frozen=True):
    """The files of a folder that may leave, and the reason for each needed one that may not. Paths are relative."""

    shared: list[str]
    held_back: dict[str, str]


def select_files(folder: Path, needed: Collection[str], ignored: Mapping[str, str]) -> Selection:
    """Decide about the needed files of a folder. `ignored` is what `list_ignored` gave for the user's own folder."""
    reasons = {name: ignored.get(escape_bytes(name)) or find_objection(name, folder / name) for name in sorted(needed)}
    return Selection(
        [name for name, reason in reasons.items() if not reason],
        {name: reason for name, reason in reasons.items() if reason},
    )


def find_objection(name: str, path: Path | None = None) -> str | None:
    """Return why a file may not leave, by the path that it is known under and by its content."""
    parts = [part for part in PurePath(name).parts if part != ".."]
    if any(part.startswith(".") for part in parts):
        return "hidden"
    if not _CODE.fullmatch(name) and any(map(_SECRET_FILE.search, parts)):
        return "named like a secret"
    if path is None:
        return None
    with path.open("rb") as file:
        content = file.read(_MAX_READ_BYTES)
    return "it seems to hold a secret" if holds_secret(content, is_code=bool(_CODE.fullmatch(name))) else None


def holds_secret(content: bytes, *, is_code: bool = True) -> bool:
    """Return whether a file has a secret of this run, a private key, a password in a URL or a token."""
    text = decode_text(content)
    if any(hide_registered(each) != each for each in (text, *map(decode_text, _unpack(content)))):
        return True
    if _PRIVATE_KEY.search(text) or _KEY_OF_SERVICE.search(text):
        return True
    for user, password in _URL_LOGIN.findall(_DOCSTRING.sub("", text)):
        if looks_random(user) if password in ("", user) else not _PLACEHOLDER.fullmatch(password):
            return True
    for name, value in () if is_code else _SETTING.findall(text):
        if is_secret_name(name) and not (_PLACEHOLDER.fullmatch(value) or is_switch(value)):
            return True
    return any(re.search(r"\d", value) and _is_mixed(value) for value in _LITERAL.findall(text))


def _is_mixed(value: str) -> bool:
    """Return whether a value looks random, even where it has signs between its letters and digits."""
    return looks_random(value) or len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) > 4


def list_sources(folder: Path, names: Collection[str], *, only_build: bool = False) -> list[str]:
    """Return the files that a project is taken to need, where that was not measured.

    They are its code, the data in its Python packages, its build files, and the files that those name.
    """
    packages = {PurePath(name).parent for name in names if PurePath(name).name == "__init__.py"} - {PurePath()}
    build_files = [name for name in names if _BUILD_FILE.fullmatch(PurePath(name).name)]
    words = set()
    for name in build_files:
        if not PurePath(name).name.isupper() and not name.endswith((".md", ".rst")):
            words.update(re.findall(r"[\w./-]+", decode_text((folder / name).read_bytes())))
    named = {*build_files, *(word.removeprefix("./") for word in words)}
    code = [name for name in names if _CODE.fullmatch(name) or not packages.isdisjoint(PurePath(name).parents)]
    return sorted(named.intersection(names).union(name for name in code if not (only_build and _NOT_BUILT.match(name))))


def _unpack(content: bytes) -> Iterator[bytes]:
    """Yield the start of what a gzip or zip file holds."""
    import gzip
    import zipfile
    import zlib

    with suppress(OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
        if content.startswith(b"\x1f\x8b"):
            yield gzip.GzipFile(fileobj=io.BytesIO(content)).read(_MAX_READ_BYTES)
        elif content.startswith(b"PK"):
            archive, room = zipfile.ZipFile(io.BytesIO(content)), _MAX_READ_BYTES
            for entry in archive.infolist():
                data = archive.open(entry).read(room)
                room -= len(data)
                yield data


def list_bad_links(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the files of a folder that lead out of it or to a hidden file, each with the reason."""
    root = folder.resolve()
    reasons = {}
    for name in names:
        path = (root / name).resolve()
        if not path.is_relative_to(root):
            reasons[name] = "a link out of the folder"
        elif path != root / name and any(part.startswith(".") for part in path.relative_to(root).parts):
            reasons[name] = "a link to a hidden file"
    return reasons


def list_ignored(folder: Path, names: Collection[str]) -> dict[str, str]:
    """Return the files that do not belong to a folder's project, each with the reason. `names` are relative paths."""
    root = folder.resolve()
    kept: dict[Path, set[Path] | None] = {}
    reasons = list_bad_links(folder, names)
    for name in set(names) - reasons.keys():
        path = (root / name).resolve()
        # A submodule, or a repository inside another, has its own rules.
        owner = next(parent for parent in path.parents if parent == root or (parent / ".git").exists())
        for repository, entry in {owner: path, root: path if owner == root else owner}.items():
            if repository not in kept:
                kept[repository] = _list_kept(repository)
            files = kept[repository]
            if files is None and any((parent / mark).exists() for parent in path.parents for mark in _GIT_MARKS):
                reasons[name] = "git could not say whether it is ignored"
            elif files is not None and entry not in files:
                reasons[name] = "ignored by git"
    return reasons


def _list_kept(folder: Path) -> set[Path] | None:
    """Return the files and repositories in a folder that are not ignored, or None if git does not say."""
    if not shutil.which("git"):
        return None
    # Exit code 1: it is in a repository, and is not ignored as a whole.
    if run_git(folder, "check-ignore", "--quiet", ".").returncode == 1:
        listing = run_git(folder, *_LIST_KEPT)
    else:
        # The user named this folder, so only its own .gitignore files count.
        with tempfile.TemporaryDirectory(prefix="envdoctor-git-") as empty:
            run_git(folder, "init", "--quiet", "--bare", "--template=", empty)
            listing = run_git(folder, f"--git-dir={empty}", "--work-tree=.", *_LIST_KEPT)
    if listing.returncode:
        return None
    return {folder / os.fsdecode(name) for name in listing.stdout.split(b"\0") if name}


def run_git(folder: Path, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run git in a folder of the user's."""
    env = read_git_variables()
    command = ["git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", *arguments]
    try:
        return subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True, timeout=_GIT_SECONDS)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, -1, b"", b"it timed out")


def read_git_variables() -> dict[str, str]:
    """Return the variables to run git with."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
