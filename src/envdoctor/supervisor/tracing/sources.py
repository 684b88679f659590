"""Read the source lines that a failure points to, before the working folder goes, and the owners of its libraries."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import Any

from .. import libc
from ..protocol import Reply

# As Python, and as most other languages, print a place.
_PLACE = re.compile(r'File "([^"\n]+)", line (\d{1,9})|(?<![^\s(])(?:file://)?([^\s():]+\.\w+):(\d{1,9})')
_LOOP = re.compile(r"\s*(?:while|for)\b")
_FUNCTION = re.compile(r"\s*(?:async +)?def\b")
_MAX_PLACES = 500
_MAX_FOLDERS = 2000
_MAX_FILE_BYTES = 4 << 20
_MAX_LINE_LENGTH = 200
_MAX_LIBRARIES = 12
_RECENT_CHARACTERS = 64 << 10
_DPKG = "/var/lib/dpkg"


def _read_sources(folder: str, places: Iterable[tuple[str, int]]) -> dict[str, dict[str, Any]]:
    """Return the lines that are in the folder's files, by "file:line" as it was given."""
    files = _OwnFiles(folder)
    sources = {}
    for file, number in islice(dict.fromkeys(places), _MAX_PLACES):
        path, lines = files.read(file)
        if 0 < number <= len(lines):
            source = {"file": path, "text": lines[number - 1].strip()[:_MAX_LINE_LENGTH]}
            if path.endswith(".py"):
                source["loop"] = _find_outer_loop(lines[:number])
            sources[f"{file}:{number}"] = source
    return sources


def _find_outer_loop(lines: list[str]) -> str:
    """Return the first line of the outermost Python loop around the last line, in the same function."""
    loop, depth = "", 1 << 30
    for line in reversed(lines):
        code = line.strip()
        indent = len(line) - len(line.lstrip())
        if not code or code.startswith(("#", ")")) or indent >= depth:
            continue
        if _FUNCTION.match(line):
            break
        depth = indent
        if _LOOP.match(line):
            loop = code[:_MAX_LINE_LENGTH]
    return loop


class _OwnFiles:
    """The text files in the working folder."""

    def __init__(self, folder: str) -> None:
        self._folder = os.path.realpath(folder)
        self._by_name: dict[str, list[str]] | None = None
        self._texts: dict[str, tuple[str, list[str]]] = {}

    def read(self, file: str) -> tuple[str, list[str]]:
        """Return a file's path below the folder, and its lines. There are none if it is not the repro's."""
        if file not in self._texts:
            path = self._find(file.replace("\0", ""))
            lines = []
            if path.startswith(self._folder + os.sep) and "/site-packages/" not in path:
                is_text = os.path.isfile(path) and os.path.getsize(path) <= _MAX_FILE_BYTES
                lines = libc.read(path).removeprefix("\ufeff").split("\n") if is_text else []
            self._texts[file] = os.path.relpath(path, self._folder), lines
        return self._texts[file]

    def _find(self, file: str) -> str:
        """Return the full path. A relative one may start in any folder, so it must fit only one file."""
        if os.path.isabs(file):
            return os.path.realpath(file)
        if self._by_name is None:
            self._by_name = defaultdict(list)
            for parent, _, names in islice(os.walk(self._folder), _MAX_FOLDERS):
                for name in names:
                    self._by_name[name].append(os.path.join(parent, name))
        ending = os.sep + os.path.normpath(file)
        paths = [path for path in self._by_name.get(os.path.basename(file), ()) if path.endswith(ending)]
        return os.path.realpath(paths[0]) if len(paths) == 1 else os.sep


def read_context(reply: Reply, folder: str) -> Reply:
    """Return the `sources` and `owners` for the stacks and the output in a step's reply."""
    frames = []
    for crash in reply["deaths"]:
        frames += crash.get("frames", [])
    for process in reply["processes"]:
        for thread in (*process["threads"], *process["tasks"]):
            frames += thread.get("python_frames", []) + thread.get("frames", [])
    places = []
    without_lines = []
    for frame in frames:
        places += [(each["file"], each["line"]) for each in (*frame.get("inlined", ()), frame) if each.get("line")]
        if frame["library"] and not frame.get("file"):
            without_lines.append(frame["library"])
    # A relative path in debug information is from another machine's build.
    places = [place for place in places if place[0] and (place[0].startswith("/") or place[0].endswith(".py"))]
    printed = list(_PLACE.finditer(reply["stderr"] + "\n" + reply["output"][-_RECENT_CHARACTERS:]))
    places += [(match[1] or match[3], int(match[2] or match[4])) for match in reversed(printed)]
    libraries = list(dict.fromkeys(without_lines))[:_MAX_LIBRARIES]
    return {
        "sources": _read_sources(folder, places),
        "owners": {library: find_owner(library) or "" for library in libraries},
    }


def find_owner(path: str) -> str | None:
    """Return the name, version and kind of the package that has the file, as in "numpy 2.1.0 (pip)"."""
    if not os.path.isabs(path):
        return None
    return _find_conda_package(path) or _find_pip_package(path) or _find_apt_package(path)


def _find_conda_package(path: str) -> str | None:
    prefix = os.path.dirname(path)
    while prefix != "/" and not os.path.isdir(f"{prefix}/conda-meta"):
        prefix = os.path.dirname(prefix)
    record = _find_list(prefix, "conda-meta/*-*-*.json", f'"{os.path.relpath(path, prefix)}"')
    if not record:
        return None
    name, version, _ = os.path.basename(record).rsplit("-", 2)
    return f"{name} {version} (conda)"


def _find_pip_package(path: str) -> str | None:
    installed = re.fullmatch(r"(.*/(?:site|dist)-packages)/(.*)", path)
    record = installed and _find_list(installed[1], "*.dist-info/RECORD", f"\n{installed[2]},")
    if not record:
        return None
    name, _, version = os.path.basename(os.path.dirname(record)).removesuffix(".dist-info").rpartition("-")
    return f"{name} {version} (pip)"


def _find_apt_package(path: str) -> str | None:
    if not path.startswith(("/usr/", "/lib", "/bin/", "/sbin/", "/opt/")):
        return None
    # /lib is a link to /usr/lib, and a package may list its files under either.
    record = _find_list(_DPKG, "info/*.list", f"\n{path}\n", f"\n{path.removeprefix('/usr')}\n")
    if not record:
        return None
    name = os.path.basename(record).removesuffix(".list").partition(":")[0]
    version = re.search(rf"(?m)^Package: {re.escape(name)}\n(?:.+\n)*?Version: (.+)", libc.read(f"{_DPKG}/status"))
    return f"{name} {version[1]} (apt)" if version else None


def _find_list(folder: str, pattern: str, *entries: str) -> str | None:
    """Return the only file that matches the pattern and holds one of the entries.

    If two packages list a file, either may have written it.
    """
    found = []
    for record in glob.glob(os.path.join(glob.escape(folder), pattern)):
        text = "\n" + libc.read(record)
        if any(entry in text for entry in entries):
            found.append(record)
    return found[0] if len(found) == 1 else None
