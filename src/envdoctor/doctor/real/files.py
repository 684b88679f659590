"""Find the files, libraries and programs that differ between two real environments, and belong to no package."""

import filecmp
import glob
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from msgspec import Struct

from envdoctor.doctor.real.contents import Contents, list_tree, read_or_empty
from envdoctor.doctor.real.environment import Environment
from envdoctor.search.causes.model import Link
from envdoctor.state import ENDS, OTHER, End, Key
from envdoctor.trials.in_place.view import is_inside, resolve_folder
from envdoctor.util.fs import file_sha256

_LIBRARY = re.compile(r"lib[^/]*\.so(?:\.[\d.]+)?")
# They are one with the loader, with Python or with the shell of a trial, and cannot be replaced alone.
_FIXED = re.compile(
    r"lib(?:c|m|mvec|dl|rt|util|pthread|resolv|anl|nss_\w+|python[\d.]+t?)[.-](?:so|\d).*|ld-.*\.so.*"
    r"|(?:python|pypy|pip)[\d.]*|bash|env|ldconfig.*|uv"
)
_OF_THE_MACHINE = re.compile(
    r"/(?:proc|sys|dev|run|\.envdoctor[\w-]*)/.*|/etc/(?:ld\.so\..*|passwd|group|host.*|(?:resolv|nsswitch|gai)\.conf)"
    r"|.*/(?:gconv|locale|__pycache__)/.*|.*/pyvenv\.cfg|.*/conda-meta/.*|.*/etc/conda/.*|.*/\.cache/(?:pip|uv)/.*"
)
_TRIPLET = f"{os.uname().machine}-linux-gnu"
_LIBRARY_FOLDERS = ("/usr/local/lib", f"/usr/lib/{_TRIPLET}", f"/lib/{_TRIPLET}", "/usr/lib64", "/lib64", "/usr/lib")
_SEARCH_PATHS = {"library": "LD_LIBRARY_PATH", "program": "PATH"}
_MAX_LISTED = 2000


class Thing(Struct, frozen=True):
    """A file, a folder, a library or a program. `places` has where each side has it, or would look for it."""

    key: Key
    places: dict[End, str | None]
    # Where it goes in a side that has no place for it: in "site", or in "python", "lib" or "bin" of a trial's own.
    spare: tuple[str, str] | None = None


class FileComparison:
    """Compares what the sides' first runs opened. Where that is not known, it compares the folders that differ."""

    def __init__(self, environments: Mapping[End, Environment], opened: Mapping[End, list[str]]) -> None:
        self._environments = environments
        self._opened = opened
        good, bad = environments["good"].variables, environments["bad"].variables
        # The folders that stand for each other. An image's are not here to be looked at.
        self._folders: list[dict[End, str]] = [
            {"good": os.path.realpath(good[name]), "bad": os.path.realpath(bad[name])}
            for name in good.keys() & bad.keys()
            if good[name] != bad[name] and all(re.fullmatch(r"[^:]*/[^:]+", each[name]) for each in (good, bad))
            if name not in ("PWD", "OLDPWD", "TMPDIR", "_", "PYTHONPATH", *_SEARCH_PATHS.values())
            if all(each.root or os.path.isdir(each.variables[name]) for each in environments.values())
        ]
        self._folders.sort(key=lambda pair: -len(pair["good"]))

    def list_image_paths(self, end: End) -> list[str]:
        """Return the paths to copy out of one end's image, so that it can be compared."""
        paths = [path for path in self._opened[end] if self._is_compared(end, path)]
        for path in self._list_used(OTHER[end]):
            kind, name = self._classify(OTHER[end], path)
            if kind == "file":
                paths.append(self._find_counterpart(OTHER[end], path))
            else:
                paths += [f"{folder}/{name}" for folder in self._list_search_folders(end, kind)]
        return list(dict.fromkeys(paths))

    def list_things(self, contents: Mapping[End, Contents]) -> list[Thing]:
        """Return what differs."""
        things: dict[Key, Thing] = {}
        for end in reversed(ENDS):
            for path in self._list_used(end):
                thing = self._make_thing(end, path)
                things.setdefault(thing.key, thing)
        unowned = []
        for thing in things.values():
            if not any(place in contents[end].owners for end, place in thing.places.items()):
                unowned.append(thing)
        return [thing for thing in (*unowned, *self._list_loose(contents)) if self._differs(thing)]

    def find_source(self, thing: Thing, end: End) -> str | None:
        """Return where one side's copy of a thing is on this machine, or None if that side has none."""
        place = thing.places[end]
        source = place and self._environments[end].root + place
        return os.path.realpath(source) if source and os.path.exists(source) else None

    def describe(self, thing: Thing, end: End) -> str | None:
        """Return a few words that tell one side's copy from the other's."""
        source = self.find_source(thing, end)
        return source and ("a folder" if os.path.isdir(source) else f"SHA-256 {file_sha256(Path(source))[:8]}")

    def list_links(self, things: list[Thing]) -> Iterator[Link]:
        """Yield a link from each binary to each library that it names, and that the other side lacks."""
        binaries = [thing for thing in things if thing.key.kind != "file"]
        for end, thing in product(ENDS, binaries):
            lacking = [each.key for each in binaries if each.key.kind == "library" and not each.places[OTHER[end]]]
            source = self.find_source(thing, end)
            if source and lacking and os.path.getsize(source):
                with open(source, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    named = [key for key in lacking if content.find(f"\0{key.name}\0".encode()) >= 0]
                yield from (Link(end, thing.key, key) for key in named if key != thing.key)

    def _list_used(self, end: End) -> list[str]:
        environment = self._environments[end]
        paths = self._opened[end] or self._list_differing_folders(end)
        return [path for path in paths if self._is_compared(end, path) and _is_readable(environment.root + path)]

    def _list_differing_folders(self, end: End) -> list[str]:
        own, other = self._environments[end], self._environments[OTHER[end]]
        paths: list[str] = []
        for variable in _SEARCH_PATHS.values() if not (own.root or other.root) else ():
            for folder in set(own.list_folders(variable)) - {own.bin, *other.list_folders(variable)}:
                paths += islice(glob.iglob(f"{glob.escape(folder)}/*"), _MAX_LISTED)
        for pair in self._folders if not own.root else ():
            if pair[end] != own.prefix:
                walked = (f"{folder}/{name}" for folder, _, names in os.walk(pair[end]) for name in names)
                paths += islice(walked, _MAX_LISTED)
        return paths

    def _is_compared(self, end: End, path: str) -> bool:
        environment = self._environments[end]
        if _OF_THE_MACHINE.fullmatch(path) or _FIXED.fullmatch(os.path.basename(path)):
            return False
        real = path if environment.root else os.path.realpath(os.path.dirname(path))
        # An image has a copy of the current folder, elsewhere.
        same = [os.getcwd()] if any(each.root for each in self._environments.values()) and not environment.root else []
        return "-packages/" not in path and not is_inside(real, [*environment.path, *same])

    def _classify(self, end: End, path: str) -> Key:
        folder, name = os.path.split(path)
        if _LIBRARY.fullmatch(name):
            return Key("library", name)
        environment = self._environments[end]
        is_on_path = folder.endswith("bin") or os.path.realpath(folder) in environment.list_folders("PATH")
        return Key("program", name) if is_on_path and os.access(environment.root + path, os.X_OK) else Key("file", path)

    def _make_thing(self, end: End, path: str) -> Thing:
        kind, name = key = self._classify(end, path)
        other = OTHER[end]
        root = self._environments[other].root
        namesakes = [each for each in self._opened[other] if each.endswith(f"/{os.path.basename(path)}")]
        if kind == "file":
            twin = self._find_counterpart(end, path)
            # One side may keep it elsewhere, as tesseract 4 and 5 do.
            moved = [each for each in namesakes if each not in self._opened[end] and self._is_compared(other, each)]
            candidates = [twin] if twin in namesakes else [*moved, twin]
            found: str | None = next((each for each in candidates if os.path.isfile(root + each)), twin)
        else:
            candidates = [*namesakes, *(f"{folder}/{name}" for folder in self._list_search_folders(other, kind))]
            found = next((each for each in candidates if os.path.isfile(root + each)), None)
        places = {end: self._resolve(end, path), other: found and self._resolve(other, found)}
        if kind == "file":
            return Thing(Key("file", str(places["bad"])), places)
        return Thing(key, places, ("lib" if kind == "library" else "bin", name))

    def _resolve(self, end: End, path: str) -> str:
        return path if self._environments[end].root else resolve_folder(path)

    def _find_counterpart(self, end: End, path: str) -> str:
        real = self._resolve(end, path)
        pair = next((pair for pair in self._folders if is_inside(real, [pair[end]])), None)
        return pair[OTHER[end]] + real[len(pair[end]) :] if pair else path

    def _list_search_folders(self, end: End, kind: str) -> list[str]:
        environment = self._environments[end]
        folders = environment.list_folders(_SEARCH_PATHS[kind])
        if kind == "program":
            return folders
        for file in [] if environment.root else sorted(glob.glob("/etc/ld.so.conf.d/*.conf")):
            folders += re.findall(r"(?m)^/\S+", read_or_empty(file))
        return [*[f"{environment.prefix}/lib"] * environment.is_conda, *folders, *_LIBRARY_FOLDERS]

    def _list_loose(self, contents: Mapping[End, Contents]) -> Iterator[Thing]:
        for name in sorted(contents["good"].loose.keys() | contents["bad"].loose.keys()):
            places = {end: contents[end].loose.get(name) for end in ENDS}
            roots = {end: self._environments[end].root for end in ENDS}
            if not all(place and os.path.isdir(roots[end] + place) for end, place in places.items()):
                end: End = "bad" if places["bad"] else "good"
                yield make_loose_thing(name, places, self._environments[end], str(places[end]))
            elif f"{roots['good']}{places['good']}" != f"{roots['bad']}{places['bad']}":
                tops = {end: str(places[end]) for end in ENDS}
                inner = {path.removeprefix(tops[end]) for end in ENDS for path in list_tree(tops[end], roots[end])}
                for path in sorted(each for each in inner if "__pycache__" not in each):
                    yield Thing(Key("file", f"{places['bad']}{path}"), {end: f"{places[end]}{path}" for end in ENDS})

    def _differs(self, thing: Thing) -> bool:
        good, bad = (self.find_source(thing, end) for end in ENDS)
        if good and bad and good != bad and os.path.isfile(good) and os.path.isfile(bad):
            with suppress(OSError):
                return not filecmp.cmp(good, bad, shallow=False)
            return False
        return good != bad


def make_loose_thing(name: str, places: dict[End, str | None], holder: Environment, path: str) -> Thing:
    """Return a module that no package owns. `holder` has it at `path`."""
    is_in_site = path == f"{holder.site}/{name}" or not _is_module(name)
    return Thing(Key("file", path), places, ("site" if is_in_site else "python", name))


def _is_module(name: str) -> bool:
    return "/" not in name and not name.endswith(".pth")


def _is_readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)
