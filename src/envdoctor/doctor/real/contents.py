"""Read what an environment has on its disk: each package's files, whether they are whole, and what no package owns."""

import csv
import glob
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.doctor.real.environment import Environment
from envdoctor.packages.ecosystem import Package, is_satisfied
from envdoctor.state import Key
from envdoctor.supervisor.installed import (
    UNKNOWN,
    PipRecord,
    has_content,
    make_record,
    read_conda_records,
    read_pip_packages,
)
from envdoctor.util.fs import content_hash, file_sha256
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import join_limited, pluralize

_MODULE = re.compile(r"([A-Za-z_]\w*)(?:\.py|\.[\w.-]*so)?")
_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]*pyc$")
_SCRIPT_START = re.compile(r"""#!(?:/bin/sh\n'''exec' ['"]?(/[^\n]*)/python|(/[^\n]*)/python[\d.]*\s)""")
_NOT_EXECUTABLE, _OF_ANOTHER_PYTHON = "not executable", "written for another Python"
_COMPILED_FOR = re.compile(r"\.cpython-(\d)(\d+)[\w-]*\.so$")


class Installed(Struct, eq=False):
    """One copy of a package. Its `files` exist, and are under `root` on this machine."""

    key: Key
    package: Package
    # Its site-packages folder, or its conda prefix.
    folder: str
    files: list[str]
    root: str = ""
    modules: list[str] = []
    # The Pythons that it runs on, as a specifier.
    pythons: str = ""
    # The files that are not as it installed them, each with its fault or a digest of what is there.
    damaged: dict[str, str] = {}
    # It tells two builds of one version apart.
    build: str = ""
    record: PipRecord | None = None
    # For a Python package that conda installed: its name there.
    conda_name: str = ""
    # The entries of its folder that it shares with other packages, such as a namespace.
    shared: set[str] = set()
    # For a copy that is found before another: what it hides.
    hides: str = ""

    def runs_on(self, python: str | None) -> bool:
        """Return whether its files are of use to a Python."""
        with suppress(InvalidSpecifier):
            return python is None or is_satisfied(SpecifierSet(self.pythons), python)
        return True


class Contents(Struct):
    """`shadows` are copies that hide one of the `packages`, or the standard library."""

    packages: dict[Key, Installed] = {}
    shadows: dict[str, Installed] = {}
    # What Python would find and no package owns, by its path below a folder of packages.
    loose: dict[str, str] = {}
    owners: dict[str, list[Installed]] = {}

    def describe_damage(self, installed: Installed) -> str:
        """Return a phrase such as "2 files missing (a.py, b.py)", or "" for a package that is whole."""
        names = defaultdict(list)
        for path, digest in sorted(installed.damaged.items()):
            rivals = [each.key.name for each in self.owners.get(path, ()) if path not in each.damaged]
            how = f"overwritten by {rivals[0]}" if rivals else "edited"
            how = digest if digest in ("missing", _NOT_EXECUTABLE, _OF_ANOTHER_PYTHON) else how
            names[how].append(os.path.relpath(path, installed.folder).removeprefix("../../../"))
        phrases = (f"{pluralize(len(each), 'file')} {how} ({join_limited(each, 3)})" for how, each in names.items())
        return "; ".join(phrases)


def read_contents(environment: Environment, *, with_conda: bool) -> Contents:
    """Read an environment. Without `with_conda`, conda's Python packages count as pip's, and its others not at all."""
    contents, root = Contents(), environment.root
    records = read_conda_records(f"{root}{environment.prefix}")
    conda = [read_conda_package(record, str(environment.prefix), root) for record in records]
    from_conda = {path: installed.key.name for installed in conda for path in installed.files}
    copies = _read_copies(environment, from_conda)
    for key, (first, *rest) in copies.items():
        first.hides = f"{key.name} {rest[0].package.version}" if rest else _find_hidden_module(first, environment)
        if first.hides:
            contents.shadows[key.name] = first
        for main in rest[:1] if first.hides else [first]:
            if not (with_conda and main.record and main.record["manager"] == "conda"):
                contents.packages[key] = main
    contents.packages |= {each.key: each for each in conda if with_conda and each.key.name != "python"}
    for installed in (*contents.packages.values(), *contents.shadows.values()):
        for path in installed.files:
            contents.owners.setdefault(path, []).append(installed)
    owned = set(from_conda).union(*(installed.files for found in copies.values() for installed in found))
    for folder in reversed(environment.package_folders):
        contents.loose |= {name: f"{folder}/{name}" for name in _list_loose(folder, root, owned)}
    return contents


def read_conda_package(record: dict[str, Any], prefix: str, root: str = "") -> Installed:
    """Return the package of one file in conda-meta."""
    name, version, build = (str(record.get(field)) for field in ("name", "version", "build"))
    listed = [f"{prefix}/{file}" for file in (*record.get("files", ()), f"conda-meta/{name}-{version}-{build}.json")]
    files = dict.fromkeys(path for path in listed if os.path.lexists(root + path))
    # Of an image's prefix, only the Python packages were copied.
    missing = [path for path in listed if path not in files and not path.endswith(".pyc") and not root]
    modules = re.findall(r"-packages/([A-Za-z_]\w*)(?:/__init__)?\.py\b", "\n".join(files))
    modules += re.findall(r"(?m)/lib/(lib[^/.]+)\.so[.\d]*$", "\n".join(files))
    package = Package(version, record.get("depends", []), build=build)
    damaged = dict.fromkeys(missing, "missing")
    series = re.search(r"/lib/python(3\.\d+)/site-packages/", "\n".join(files))
    pythons = f"=={series[1]}.*" if series else ""
    return Installed(Key("conda", name), package, prefix, [*files], root, [*{*modules}], pythons, damaged, build)


def read_pip_folder(folder: str, root: str = "") -> list[Installed]:
    """Return the packages that are installed in a folder."""
    records = read_pip_packages([root + folder])
    # A record that has lost its metadata still says what was installed.
    for path in sorted(glob.glob(f"{glob.escape(root + folder)}/*-*.dist-info")):
        name, _, version = os.path.basename(path).removesuffix(".dist-info").partition("-")
        if name[0].isalnum():  # pip leaves ~name behind when it is interrupted
            records.setdefault(canonical_name(name), make_record(canonical_name(name), version, path))
    packages = [_read_pip_package(record, folder, root) for record in records.values()]
    owners = Counter(module for installed in packages for module in installed.modules)
    for installed in packages:
        installed.shared = {module for module in installed.modules if owners[module] > 1}
    return packages


def list_tree(path: str, root: str = "") -> list[str]:
    """Return a file, or every file under a folder."""
    if not os.path.isdir(root + path):
        return [path] if os.path.lexists(root + path) else []
    return [f"{folder[len(root) :]}/{name}" for folder, _, names in os.walk(root + path) for name in names]


def _read_pip_package(record: PipRecord, folder: str, root: str) -> Installed:
    info = record["path"][len(root) :]
    rows = [row for row in csv.reader(read_or_empty(f"{record['path']}/RECORD").splitlines()) if len(row) == 3]
    installed = Installed(Key("pip", record["name"]), Package(record["version"], record["requires"]), folder, [], root)
    installed.record = record
    files = dict.fromkeys(list_tree(info, root))
    if rows:
        _check_files(installed, rows, files, os.stat(f"{record['path']}/RECORD").st_mtime_ns)
    elif not record["editable"]:
        for name in read_or_empty(f"{record['path']}/top_level.txt").split() or [record["name"].replace("-", "_")]:
            files |= dict.fromkeys([*list_tree(f"{folder}/{name}", root), *list_tree(f"{folder}/{name}.py", root)])
    for parent in {path.rpartition("/")[0] for path in files if path.endswith(".py")}:
        with suppress(OSError):
            cached = [f"{parent}/__pycache__/{name}" for name in os.listdir(f"{root}{parent}/__pycache__")]
            files |= dict.fromkeys(path for path in cached if _BYTECODE.sub(r"\1.py", path) in files)
    installed.files = list(files)
    tops = {path[len(folder) + 1 :].partition("/")[0] for path in files if path.startswith(f"{folder}/")}
    installed.modules = [match[1] for top in sorted(tops - {"__pycache__", "bin"}) if (match := _MODULE.fullmatch(top))]
    compiled = next(filter(None, (_COMPILED_FOR.search(path) for path in files if path.endswith(".so"))), None)
    headers = read_or_empty(f"{record['path']}/METADATA").partition("\n\n")[0]
    required = re.search(r"(?m)^Requires-Python: *(.*)", headers)
    installed.pythons = f"=={compiled[1]}.{compiled[2]}.*" if compiled else required[1] if required else ""
    if record["version"] == UNKNOWN:
        installed.damaged[info] = "two records"
    if info.endswith(".dist-info") and not os.path.exists(f"{record['path']}/METADATA"):
        installed.damaged[f"{info}/METADATA"] = "missing"
    return installed


def _check_files(installed: Installed, rows: list[list[str]], files: dict[str, None], written: int) -> None:
    """Add the files of a RECORD that exist. Read only those whose size or time shows a change, since all may be GBs."""
    published = []
    for name, digest, size in rows:
        path = os.path.normpath(f"{installed.folder}/{name}") if ".." in name else f"{installed.folder}/{name}"
        is_own = bool(digest) and not re.search(r"^\.\./|^bin/|-info/|\.pyc$", name)
        published += [(name, digest)] * is_own
        if name.startswith("../../../bin/") and not installed.root and (fault := _check_script(path)):
            installed.damaged[path] = fault
        try:
            status = os.stat(installed.root + path)
        except OSError:
            installed.damaged |= {path: "missing"} if is_own else {}
            files |= {path: None} if os.path.islink(installed.root + path) else {}
            continue
        files[path] = None
        is_suspect = str(status.st_size) != size or status.st_mtime_ns > written
        if is_own and is_suspect and not has_content(installed.root + path, digest.partition("sha256=")[2]):
            with suppress(OSError):
                installed.damaged[path] = file_sha256(Path(installed.root + path))
    installed.build = content_hash(sorted(published))[:8]


def _check_script(path: str) -> str:
    """Return what keeps a package's command from starting its environment's Python, or ""."""
    folder = os.path.dirname(path)
    if not (os.path.exists(f"{folder}/../pyvenv.cfg") or os.path.exists(f"{folder}/../conda-meta")):
        return ""
    if not os.access(path, os.R_OK | os.X_OK):
        return _NOT_EXECUTABLE if os.path.exists(path) else "missing"
    with open(path, "rb") as file:
        start = _SCRIPT_START.match(os.fsdecode(file.read(1000)))
    return _OF_ANOTHER_PYTHON if start and os.path.realpath(start[1] or start[2]) != os.path.realpath(folder) else ""


def _list_metadata(installed: Installed) -> list[str]:
    return [path for path in installed.files if path.endswith(("-info/METADATA", "-info/PKG-INFO", ".egg-info"))]


def _read_copies(environment: Environment, from_conda: dict[str, str]) -> dict[Key, list[Installed]]:
    """Return every copy of each Python package, in the order in which Python finds them."""
    copies: dict[Key, list[Installed]] = defaultdict(list)
    for folder in environment.package_folders:
        for installed in read_pip_folder(folder, environment.root):
            installed.conda_name = next(filter(None, map(from_conda.get, _list_metadata(installed))), "")
            if installed.record and installed.conda_name:
                installed.record["manager"], installed.damaged = "conda", {}
            copies[installed.key].append(installed)
    return copies


def _find_hidden_module(installed: Installed, environment: Environment) -> str:
    """Return a phrase if a package hides a module of the standard library. Only PYTHONPATH comes before that."""
    if installed.folder not in environment.list_folders("PYTHONPATH"):
        return ""
    library = [folder for folder in environment.path if re.search(r"/python[\d.]+t?$", folder)]
    for name in installed.modules:
        is_there = any(os.path.exists(f"{folder}/{name}{end}") for folder in library for end in ("", ".py"))
        if name in sys.stdlib_module_names if environment.root else is_there:
            return f"Python's own {name}"
    return ""


def _list_loose(folder: str, root: str, owned: set[str]) -> Iterator[str]:
    """Yield the modules, .pth files and records in a folder that no package owns, also inside a package's folder."""
    filled = {path.rpartition("/")[0] for path in owned if path.startswith(f"{folder}/")}
    for path in list(filled):
        while (path := path.rpartition("/")[0]) not in filled and len(path) > len(folder):
            filled.add(path)
    for parent in sorted(filled | {folder}):
        with suppress(OSError):
            for name in [] if parent.endswith("__pycache__") else os.listdir(root + parent):
                path = f"{parent}/{name}"
                if path not in owned and path not in filled and _is_importable(root + path):
                    yield path[len(folder) + 1 :]


def _is_importable(path: str) -> bool:
    name = os.path.basename(path)
    if name.startswith(("_virtualenv.", "__pycache__")):
        return False
    if name.endswith((".pth", ".egg-link", ".dist-info")):
        return True
    if os.path.isdir(path):
        # Python imports even an empty folder.
        has_modules = any(each.endswith((".py", ".so")) for each in os.listdir(path))
        return name.isidentifier() and (has_modules or os.path.dirname(path).endswith("-packages"))
    return "." in name and bool(_MODULE.fullmatch(name))


def read_or_empty(path: str) -> str:
    """Return a file's text, or "" if it cannot be read."""
    with suppress(OSError):
        return Path(path).read_text(encoding="utf-8", errors="replace")
    return ""
