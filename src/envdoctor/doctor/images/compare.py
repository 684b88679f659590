"""Compare the contents of two images: which differences there are, and which files make up each."""

import re
from collections import defaultdict
from itertools import product
from posixpath import dirname

from envdoctor.doctor.images.contents import ImageContents, merge_usr
from envdoctor.doctor.packages import list_needs
from envdoctor.engines.docker.image_runner import ImageFacts
from envdoctor.search.causes.model import ENDS, OTHER, End, Link
from envdoctor.state import PYTHON, Difference, Key
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.versions import minor_version

_LIBRARY_CACHE = "/etc/ld.so.cache"
_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")
_DEBIAN_PYTHON = re.compile(r"apt (?:lib)?python3(?:\.\d+)?(?:-minimal|-stdlib|-venv|-dev)?")
_PYTHON_FILES = r"/(?:bin/(?:python|pydoc|idle|2to3)|lib/(?:libpython|pkgconfig/python)|include/python|pyvenv\.cfg)"


class ImageComparison:
    """The packages and files in which two images differ."""

    def __init__(self, contents: dict[End, ImageContents], probes: dict[End, ImageFacts]) -> None:
        self.merges_usr = contents["good"].has_merged_usr != contents["bad"].has_merged_usr
        self.contents = {end: merge_usr(found) if self.merges_usr else found for end, found in contents.items()}
        self.probes = probes
        good, bad = probes["good"].python, probes["bad"].python
        self._python_differs = bool(good and bad and good != bad)
        # Each minor version has its own site-packages, so then pip packages cannot be swapped file by file.
        self.sites_differ = self._python_differs and minor_version(str(good)) != minor_version(str(bad))
        self._python_files = re.compile("|".join(map(_write_python_pattern, probes.values())))
        self.differences: dict[Key, Difference] = {}
        if self._python_differs:
            self.differences[PYTHON] = Difference("python", "python", good, bad)
        self._compare_packages()
        before, after = (self.contents[end].files for end in ENDS)
        self.changed_paths = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        self.paths: dict[Key, list[str]] = defaultdict(list)
        self.rebuilds_library_cache = any(map(is_library, self.changed_paths))
        self._assign_paths()

    def find_key(self, end: End, package: str) -> Key:
        """Return the key that a package of one image goes by. Those that make up its Python are one key."""
        is_debian_python = _DEBIAN_PYTHON.fullmatch(package) and "/usr/lib" in map(
            dirname, self.probes[end].python_path
        )
        if self._python_differs and (is_debian_python or package in ("conda python", "conda python_abi")):
            return PYTHON
        kind, name = package.split(" ", 1)
        if self.sites_differ and kind == "pip" and " in " in name:
            return PYTHON
        return Key(kind, name)

    def list_links(self) -> list[Link]:
        """Return a link for each requirement that a package's own image meets and the other image does not."""
        links = []
        for end, kind in product(ENDS, PACKAGE_SYNTAX):
            own, other = (self.contents[each].select_packages(kind) for each in (end, OTHER[end]))
            for names in list_needs(kind, own, other, self.probes[end].python):
                links.append(Link(end, *(self.find_key(end, f"{kind} {name}") for name in names)))
            for name, package in own.items() if kind == "conda" and self.sites_differ else ():
                # Its files are in the site-packages of its own Python.
                if any(requirement.split()[0] == "python" for requirement in package.requires):
                    links.append(Link(end, self.find_key(end, f"conda {name}"), PYTHON))
        differing = self.differences.keys()
        return [link for link in dict.fromkeys(links) if len({link.package, link.dependency} & differing) == 2]

    def _compare_packages(self) -> None:
        before, after = (self.contents[end].packages for end in ENDS)
        for name in sorted(before.keys() | after.keys()):
            good, bad = before.get(name), after.get(name)
            key = self.find_key("good" if good else "bad", name)
            versions = [package.version if package else None for package in (good, bad)]
            if good and bad and good.version == bad.version:
                versions = [f"{package.version}={package.build}" for package in (good, bad)]
            if key != PYTHON and versions[0] != versions[1]:
                self.differences[key] = Difference(key.kind, key.name, *versions)

    def _assign_paths(self) -> None:
        parents = set(map(dirname, self.changed_paths))
        for path in sorted(self.changed_paths):
            good, bad = (self.contents[end].files.get(path) for end in ENDS)
            if path in parents and not (good and bad):
                continue  # a folder comes and goes with its content
            if path == _LIBRARY_CACHE and self.rebuilds_library_cache:
                continue
            # Bytecode follows its source.
            source = _BYTECODE.sub(r"/\1.py", path)
            if source not in self.changed_paths:
                continue
            keys = self._find_owners(source)
            if not keys:
                keys = {Key("file", source)}
                if source == path:
                    self.differences[Key("file", path)] = Difference("file", path, *_describe_files(good, bad))
            for key in keys:
                self.paths[key].append(path)

    def _find_owners(self, path: str) -> set[Key]:
        """Return the differences that account for a changed path. There are none if somebody changed it by hand."""
        keys = set()
        for end in ENDS:
            contents = self.contents[end]
            if path in contents.altered:
                return set()
            if path not in contents.files:
                continue
            key = self.find_key(end, contents.owners[path]) if path in contents.owners else None
            if self._goes_with_python(path, key):
                key = PYTHON
            if key is None:
                return set()
            keys.add(key)
        if all(self.contents[end].is_folder(path) for end in ENDS):
            return set()
        return keys & self.differences.keys()

    def _goes_with_python(self, path: str, owner: Key | None) -> bool:
        if self.sites_differ and owner and owner.kind == "pip":
            return True
        if not self._python_differs or owner in self.differences:
            return False
        if "-packages/" in path:
            return self.sites_differ and bool(re.search(r"/python\d\.\d+/", path))
        return owner is None and bool(self._python_files.match(path))


def is_library(path: str) -> bool:
    """Return whether a path is named as a shared library is."""
    return bool(re.search(r"/lib[^/]*\.so(?:\.[\d.]+)?$", path))


def _write_python_pattern(probe: ImageFacts) -> str:
    """Return a pattern for the files of a Python that no package manager installed, as in the official images."""
    patterns = []
    for folder in probe.python_path:
        library = re.match(r"(.*)/lib/python\d\.\d+", folder)
        if library:
            patterns += [re.escape(library[0]), re.escape(library[1]) + _PYTHON_FILES]
    return "|".join(patterns) or "$"


def _describe_files(good: str | None, bad: str | None) -> list[str | None]:
    """Shorten two descriptions of a path. The mode and the owner are kept only if they differ."""
    parts = [(content or "").partition(", mode ") for content in (good, bad)]
    access_differs = good and bad and parts[0][2] != parts[1][2]
    described = []
    for content, separator, access in parts:
        text = re.sub(r"^file (\w{8})\w*", r"md5 \1", content) + (separator + access if access_differs else "")
        described.append(text or None)
    return described
