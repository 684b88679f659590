"""Compare the contents of two images: which differences there are, and which files make up each."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from posixpath import dirname

from msgspec import Struct, structs

from envdoctor.doctor.releases import list_links
from envdoctor.engines.docker.image_runner import ImageFacts
from envdoctor.packages.ecosystem import Package
from envdoctor.search.causes.model import Link
from envdoctor.state import ENDS, PYTHON, Difference, End, Key
from envdoctor.util.package_syntax import PACKAGE_SYNTAX
from envdoctor.util.versions import minor_version

_MERGED_FOLDERS = re.compile(r"/(?:s?bin|lib(?:32|64|x32)?)(?=/|$)")
_LIBRARY_CACHE = "/etc/ld.so.cache"
# What ldconfig makes that cache from.
_CACHED = re.compile(r"/lib[^/]*\.so(?:\.[\d.]+)?$|^/etc/ld\.so\.conf(?:$|\.d/)")
# The databases of the package managers that are not read.
_OTHER_MANAGERS = {
    "RPM": re.compile(r"/(?:var/lib|usr/lib/sysimage)/rpm/"),
    "apk": re.compile(r"(?:/usr)?/lib/apk/db/"),
    "pacman": re.compile(r"/var/lib/pacman/"),
}
_BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]*pyc$")
_DEBIAN_PYTHON = re.compile(r"apt (?:lib)?python3(?:\.\d+)?(?:-minimal|-stdlib|-venv|-dev)?")
_PYTHON_FILES = (
    r"/(?:bin/(?:python|pydoc|idle|2to3)|lib(?:64)?/(?:libpython|pkgconfig/python)|include/python|pyvenv\.cfg)"
)
_INTERPRETER = re.compile(r"/(?:bin/python[\d.]*[dmt]*|libpython[^/]*\.so[\d.]*)$")


class ImageContents(Struct, frozen=True):
    """What `inside.scan` found. A package is named by its kind, a space, and its name."""

    # Path → "file DIGEST, N bytes, ACCESS", "folder, ACCESS" or "link to TARGET".
    files: dict[str, str]
    owners: dict[str, str]
    # The paths that a package lists, and that are missing or have other content.
    altered: set[str]
    packages: dict[str, Package]
    # Path in `files` → where it really is, for those that `merge_usr` has moved.
    moved: dict[str, str] = {}
    # The libraries in /etc/ld.so.cache, and those that ldconfig would add to it or take out.
    cached_libraries: set[str] = set()
    stale_libraries: set[str] = set()

    @property
    def has_merged_usr(self) -> bool:
        """Whether /lib and /bin are links into /usr, as they are from Debian 12 on."""
        return self.files.get("/lib", "").startswith("link")

    def select_packages(self, kind: str) -> dict[str, Package]:
        """Return the packages of one kind, by their own names."""
        return {
            name.partition(" ")[2]: package for name, package in self.packages.items() if name.startswith(f"{kind} ")
        }

    def is_folder(self, path: str) -> bool:
        """Return whether the image has a folder at a path."""
        return self.files.get(path, "").startswith("folder")


def merge_usr(contents: ImageContents) -> ImageContents:
    """Name the files of /lib and /bin by their paths in /usr, so that old and new images can be compared."""
    files = {path: content for path, content in contents.files.items() if not _MERGED_FOLDERS.match(path)}
    owners = dict(contents.owners)
    moved = {}
    for path, content in contents.files.items():
        merged = f"/usr{path}"
        if not _MERGED_FOLDERS.match(path) or _MERGED_FOLDERS.fullmatch(path):
            continue
        # Where a name is in both places, one is a link to the other.
        if merged not in files or files[merged] == f"link to {path}":
            files[merged] = content
            moved[merged] = path
            if path in owners:
                owners[merged] = owners[path]
    altered = {f"/usr{path}" if _MERGED_FOLDERS.match(path) else path for path in contents.altered}
    return structs.replace(contents, files=files, owners=owners, altered=altered, moved=moved)


def find_unmerged_path(path: str) -> str | None:
    """Return /lib/x for /usr/lib/x, or None for a path that has no such twin."""
    twin = path.removeprefix("/usr")
    return twin if twin != path and _MERGED_FOLDERS.match(twin) else None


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
        before, after = (self.contents[end].files for end in ENDS)
        self.changed_paths = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        self.differences: dict[Key, Difference] = {}
        if self._python_differs:
            self.differences[PYTHON] = Difference("python", "python", good, bad)
        elif good and bad:
            self._compare_python_builds(good)
        self._compare_packages()
        self.paths: dict[Key, list[str]] = defaultdict(list)
        self.rebuilds_library_cache = self._can_rebuild_library_cache()
        self._assign_paths()

    def list_unread_managers(self, end: End) -> list[str]:
        """Return the package managers of an image whose packages are not known."""
        files = self.contents[end].files
        return [name for name, database in _OTHER_MANAGERS.items() if any(map(database.match, files))]

    def find_key(self, end: End, package: str) -> Key:
        """Return the key that a package of one image goes by. Those that make up its Python are one key."""
        folders = map(dirname, self.probes[end].python_path)
        is_debian_python = _DEBIAN_PYTHON.fullmatch(package) and "/usr/lib" in folders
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
            packages = {each: self.contents[each].select_packages(kind) for each in ENDS}
            for link in list_links(end, kind, packages, self.probes[end].python):
                links.append(Link(end, *(self.find_key(end, " ".join(key)) for key in (link.package, link.dependency))))
            for name, package in packages[end].items() if kind == "conda" and self.sites_differ else ():
                # Its files are in the site-packages of its own Python.
                if any(requirement.split()[0] == "python" for requirement in package.requires):
                    links.append(Link(end, self.find_key(end, f"conda {name}"), PYTHON))
        differing = self.differences.keys()
        return [link for link in dict.fromkeys(links) if len({link.package, link.dependency} & differing) == 2]

    def _can_rebuild_library_cache(self) -> bool:
        """Return whether the loader's cache differs only because other files do, so that trials can run ldconfig."""
        good, bad = self.contents["good"], self.contents["bad"]
        if _LIBRARY_CACHE in good.files and _LIBRARY_CACHE not in self.changed_paths:
            return False
        # Where somebody forgot to run ldconfig, a trial that ran it would hide the fault.
        forgotten = (good.cached_libraries ^ bad.cached_libraries) & (good.stale_libraries | bad.stale_libraries)
        return not forgotten and affects_library_cache(self.changed_paths)

    def _compare_python_builds(self, version: str) -> None:
        """Add a difference if no package installed Python, and it was built again at the same version."""
        for path in sorted(filter(_INTERPRETER.search, self.changed_paths)):
            digests = [re.match(r"file (\w{1,8})", self.contents[end].files.get(path, "")) for end in ENDS]
            builds = [f"{version} (build {digest[1]})" for digest in digests if digest]
            is_owned = any(path in found.owners or path in found.altered for found in self.contents.values())
            if len(set(builds)) == 2 and self._python_files.match(path) and not is_owned:
                self.differences[PYTHON] = Difference("python", "python", *builds)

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
            if any(database.match(path) for database in _OTHER_MANAGERS.values()):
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
        if PYTHON not in self.differences or owner in self.differences:
            return False
        if "-packages/" in path:
            return self.sites_differ and bool(re.search(r"/python\d\.\d+/", path))
        return owner is None and bool(self._python_files.match(path))


def affects_library_cache(paths: Iterable[str]) -> bool:
    """Return whether one of the paths is a shared library, or lists folders of them."""
    return any(map(_CACHED.search, paths))


def _write_python_pattern(probe: ImageFacts) -> str:
    """Return a pattern for the files of a Python that no package manager installed, as in the official images."""
    patterns = []
    for folder in probe.python_path:
        library = re.match(r"(.*)/lib(?:64)?/python\d\.\d+", folder)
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
