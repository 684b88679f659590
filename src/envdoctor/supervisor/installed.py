"""Read which pip and conda packages are installed. Every command uses this, here and in every environment.

It reads their records, and imports nothing of them.
"""

import base64
import csv
import glob
import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypedDict
from urllib.parse import unquote, urlsplit

# The version of a package that has records of several, none of which is the only one to fit its files.
UNKNOWN = "unknown"


class PipRecord(TypedDict):
    """An installed Python package. `path` is its .dist-info or .egg-info, and `manager` is pip, conda or apt."""

    name: str
    version: str
    path: str
    manager: str
    requires: list[str]
    # The URL or the absolute path that it was installed from, unless that was an index.
    source: str | None
    editable: bool
    built_from_source: bool
    # `add_files` fills in its top-level modules, and for each package that owns one of its files too, whether the two
    # disagree about the content.
    modules: list[str]
    shares: dict[str, bool]


class Records(TypedDict):
    """The packages of one environment. Each conda package has a version and a build."""

    pip: dict[str, PipRecord]
    conda: dict[str, tuple[str, str]]
    # The channel of each conda package, also under its pip name.
    channels: dict[str, str]


def read_records(python_path: Iterable[str], prefix: str | None) -> Records:
    """Return the packages on a Python's path, and the conda packages of its prefix."""
    pip, channels = read_pip_packages(python_path), {}
    by_path = {record["path"]: record for record in pip.values()}
    for package in read_conda_records(prefix) if prefix else ():
        channel = channels[package["name"]] = str(package.get("channel") or "")
        for file in package.get("files", []):
            record = "-info" in file and by_path.get(re.sub(r"(?<=-info)/.*", "", f"{prefix}/{file}"))
            if record:
                record["manager"], channels[record["name"]] = "conda", channel
    return Records(pip=pip, conda=list_conda_packages(prefix) if prefix else {}, channels=channels)


def list_conda_packages(prefix: str) -> dict[str, tuple[str, str]]:
    """Return the version and the build of each package of a prefix."""
    names = (os.path.basename(path).removesuffix(".json").rsplit("-", 2) for path in _list_conda_records(prefix))
    return {name: (version, build) for name, version, build in names}


def read_conda_records(prefix: str) -> list[dict[str, Any]]:
    """Return the content of each file in a prefix's conda-meta."""
    records = []
    for path in _list_conda_records(prefix):
        with suppress(ValueError):
            records.append(json.loads(_read(path)))
    return records


def read_pip_packages(python_path: Iterable[str]) -> dict[str, PipRecord]:
    """Return each package by its canonical name, from the first folder that has it, as `import` would choose."""
    packages: dict[str, PipRecord] = {}
    for folder in python_path:
        paths = [*sorted(glob.glob(f"{glob.escape(folder)}/*.*-info")), f"{folder}/EGG-INFO"]
        by_name: dict[str, list[PipRecord]] = {}
        for record in filter(None, map(_read_pip_record, paths)):
            by_name.setdefault(record["name"], []).append(record)
        packages |= {name: _choose(records) for name, records in by_name.items() if name not in packages}
    return packages


def make_record(name: str, version: str, path: str) -> PipRecord:
    """Return the record of a package from an index that requires nothing."""
    return PipRecord(
        name=name,
        version=version,
        path=path,
        manager="pip",
        requires=[],
        source=None,
        editable=False,
        built_from_source=os.path.exists(f"{path}/uv_build.json"),
        modules=[],
        shares={},
    )


def list_files(record: PipRecord) -> dict[str, str]:
    """Return the files that a package installed, relative to its site folder, each with its SHA-256 or with ""."""
    rows = csv.reader(_read(f"{record['path']}/RECORD").splitlines())
    return {row[0]: row[1].partition("sha256=")[2] for row in rows if len(row) == 3 and "__pycache__" not in row[0]}


def has_content(path: str, sha256: str) -> bool:
    """Return whether a file has the content that `list_files` gives for it."""
    with suppress(OSError), open(path, "rb") as file:
        return base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest()).decode().rstrip("=") == sha256
    return False


def add_files(packages: dict[str, PipRecord]) -> dict[str, PipRecord]:
    """Fill in the `modules` and the `shares` of the packages, and return them."""
    owners: dict[str, list[tuple[PipRecord, str]]] = {}
    for record in packages.values():
        files = list_files(record)
        modules = re.findall(r"(?m)^([A-Za-z_]\w*)(?:/|\.py$|\.[^/\n]*so$)", "\n".join(files))
        record["modules"] = list(dict.fromkeys(modules))
        for file, digest in files.items():
            for other, other_digest in owners.setdefault(file, []):
                differs = digest != other_digest or record["shares"].get(other["name"], False)
                record["shares"][other["name"]] = other["shares"][record["name"]] = differs
            owners[file].append((record, digest))
    return packages


def _choose(records: list[PipRecord]) -> PipRecord:
    """Return the one of a package's records that holds. A broken upgrade leaves those of two versions."""
    if len({record["version"] for record in records}) > 1:
        fitting = [record for record in records if _fits_files(record)]
        if len(fitting) == 1:
            return fitting[0]
        records[0]["version"] = UNKNOWN
    return records[0]


def _fits_files(record: PipRecord) -> bool:
    files = {file: digest for file, digest in list_files(record).items() if digest and "-info/" not in file}
    return bool(files) and all(has_content(f"{record['path']}/../{file}", digest) for file, digest in files.items())


def _read_pip_record(path: str) -> PipRecord | None:
    """Read a .dist-info or an .egg-info. Return None if it is damaged."""
    text = _read(f"{path}/METADATA") or _read(f"{path}/PKG-INFO") or _read(path)
    headers: dict[str, list[str]] = {}
    for key, value in re.findall(r"(?im)^(name|version|requires-dist):[ \t]*(.*\S)", text.partition("\n\n")[0]):
        headers.setdefault(key.lower(), []).append(value)
    if not ("name" in headers and "version" in headers):
        return None
    requires = headers.get("requires-dist", [])
    if os.path.exists(f"{path}/requires.txt"):
        from importlib.metadata import Distribution  # slow to import

        requires = Distribution.at(path).requires or []
    manager = "conda" if _read(f"{path}/INSTALLER").strip() == "conda" else "pip"
    # conda's packages name the folder that they were built in, on another machine.
    source, editable = _read_source(path) if manager == "pip" else (None, False)
    record = make_record(re.sub(r"[-_.]+", "-", headers["name"][0]).lower(), headers["version"][0], path)
    record["manager"] = "apt" if path.startswith("/usr/lib/python3/dist-packages/") else manager
    record["requires"], record["source"], record["editable"] = requires, source, editable
    return record


def _read_source(path: str) -> tuple[str | None, bool]:
    """Return where a package came from (PEP 610), and whether it is editable."""
    folder = os.path.dirname(os.path.abspath(path))
    # setup.py develop leaves its record in the project's own folder.
    project = folder.removesuffix("/src")
    if path.endswith(".egg-info") and not folder.endswith("-packages") and os.path.exists(f"{project}/setup.py"):
        return project, True
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        origin = json.loads(_read(f"{path}/direct_url.json"))
        url = origin["url"]
        if "vcs_info" in origin:
            url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
        elif url.startswith("file:"):
            return unquote(urlsplit(url).path), bool(origin.get("dir_info", {}).get("editable"))
        return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url, False
    return None, False


def _list_conda_records(prefix: str) -> list[str]:
    return glob.glob(f"{glob.escape(prefix)}/conda-meta/*-*-*.json")


def _read(path: str) -> str:
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()
    return ""
