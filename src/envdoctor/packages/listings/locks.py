"""Read the lock files of uv, Poetry, PDM and Pipenv, and pylock.toml. Every group and extra in a lock counts."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from envdoctor.packages.listings.model import ListedPackage, Listing, MarkerValues, marker_applies
from envdoctor.packages.pip.settings import PYPI
from envdoctor.util.package_names import canonical_name

Table = dict[str, Any]


def read_uv_lock(lock: Table, values: MarkerValues) -> Listing:
    """Read uv.lock. Its markers are on the dependencies, so they are followed from the project."""
    packages = []
    for table in _select_uv_packages(lock, values):
        source = table.get("source", {})
        if "virtual" in source:
            continue
        location = source.get("editable") or source.get("directory") or source.get("path") or source.get("url")
        if "git" in source:
            url, _, commit = source["git"].partition("#")
            address, _, query = url.partition("?")
            location = _write_vcs_url("git", address, commit, dict(parse_qsl(query)).get("subdirectory"))
        elif "url" in source and "subdirectory" in source:
            location += f"#subdirectory={source['subdirectory']}"
        editable = "editable" in source
        packages.append(_make_package(table["name"], table.get("version"), location, editable, source.get("registry")))
    return Listing(packages, requires_python=lock.get("requires-python"))


def _select_uv_packages(lock: Table, values: MarkerValues) -> list[Table]:
    tables: list[Table] = lock["package"]
    members = lock.get("manifest", {}).get("members", [])
    pending = []
    for position, table in enumerate(tables):
        source = table.get("source", {})
        if table["name"] in members or source.get("editable", source.get("virtual")) == ".":
            pending += [(position, extra) for extra in ("", *table.get("optional-dependencies", {}))]
    if values is None or not pending:
        return [table for table in tables if _fits_resolution(table, values)]
    # uv writes its `conflicts` as markers on extras with made-up names.
    extras = tuple(set(re.findall(r"extra == '([\w.-]+)'", str(tables))))
    reached = set()
    while pending:
        position, extra = pending.pop()
        if (position, extra) in reached:
            continue
        reached.add((position, extra))
        for dependency in _list_uv_dependencies(tables[position], extra):
            if marker_applies(dependency.get("marker"), values, extras):
                target = _find_uv_package(tables, dependency)
                pending += [(target, wanted) for wanted in ("", *dependency.get("extra", []))]
    return [table for position, table in enumerate(tables) if (position, "") in reached]


def _fits_resolution(table: Table, values: MarkerValues) -> bool:
    return any(marker_applies(marker, values) for marker in table.get("resolution-markers", [None]))


def _list_uv_dependencies(table: Table, extra: str) -> list[Table]:
    if extra:
        return list(table.get("optional-dependencies", {}).get(extra, []))
    dependencies = list(table.get("dependencies", []))
    for group in table.get("dev-dependencies", {}).values():
        dependencies += group
    return dependencies


def _find_uv_package(tables: list[Table], dependency: Table) -> int:
    for position, table in enumerate(tables):
        if all(table.get(key) == dependency[key] for key in ("name", "version", "source") if key in dependency):
            return position
    raise ValueError(f"it needs {dependency['name']}, but does not list it")


def read_poetry_lock(lock: Table, values: MarkerValues) -> Listing:
    """Read poetry.lock. Before Poetry 2, it does not say on which platforms a package is installed."""
    packages = []
    extras = tuple(lock.get("extras", {}))
    for table in lock["package"]:
        markers = table.get("markers")
        by_group = [markers]
        if isinstance(markers, dict):
            by_group = [markers.get(group) for group in table.get("groups", markers)]
        if not any(marker_applies(marker, values, extras) for marker in by_group):
            continue
        source = table.get("source", {})
        location = source.get("url") if source.get("type") in ("directory", "file", "url") else None
        if source.get("type") == "git":
            location = _write_vcs_url("git", source["url"], source["resolved_reference"], source.get("subdirectory"))
        index = None if location else source.get("url", PYPI)
        packages.append(_make_package(table["name"], table["version"], location, table.get("develop", False), index))
    return Listing(packages, requires_python=lock.get("metadata", {}).get("python-versions"))


def read_pdm_lock(lock: Table, values: MarkerValues) -> Listing:
    """Read pdm.lock. Only with `static_urls` does it show a package's index."""
    packages = []
    for table in lock["package"]:
        if not marker_applies(table.get("marker"), values):
            continue
        location = table.get("path") or table.get("url")
        for system in {"git", "hg", "svn", "bzr"} & table.keys():
            commit = table.get("revision") or table.get("ref") or "HEAD"
            location = _write_vcs_url(system, table[system], commit, table.get("subdirectory"))
        location = location and re.sub(r"^file:///(?:\$\{PROJECT_ROOT\}|\{root:uri\})/", "", location)
        index = _find_host(file.get("url") for file in table.get("files", ()))
        packages.append(
            _make_package(table["name"], table.get("version"), location, table.get("editable", False), index)
        )
    targets = lock["metadata"].get("targets", [{}])
    return Listing(packages, requires_python=targets[0].get("requires_python") if len(targets) == 1 else None)


def read_pylock(data: Table, values: MarkerValues) -> Listing:
    """Read pylock.toml (PEP 751)."""
    from packaging.pylock import Pylock, PylockValidationError

    try:
        lock = Pylock.from_dict(data)
    except PylockValidationError as error:
        raise ValueError(str(error)) from None
    groups = frozenset((*(lock.dependency_groups or ()), *(lock.default_groups or ())))
    selection = {"extras": frozenset(lock.extras or ()), "dependency_groups": groups}
    packages = []
    for package in lock.packages:
        if values is not None and package.marker and not package.marker.evaluate({**values, **selection}, "lock_file"):
            continue
        location = None
        if package.vcs:
            vcs = package.vcs
            location = _write_vcs_url(vcs.type, vcs.url or vcs.path or "", vcs.commit_id, vcs.subdirectory)
        elif package.directory:
            location = package.directory.path
        elif package.archive:
            location = package.archive.url or package.archive.path
        editable = bool(package.directory and package.directory.editable)
        files = [*(package.wheels or ()), *([package.sdist] if package.sdist else ())]
        index = package.index or _find_host(file.url for file in files)
        if not index and files:
            location = files[0].path
        packages.append(_make_package(package.name, str(package.version or ""), location, editable, index))
    return Listing(packages, requires_python=str(lock.requires_python or "") or None)


def read_pipfile_lock(lock: Table, values: MarkerValues) -> Listing:
    """Read Pipfile.lock."""
    packages = []
    indexes = {source.get("name"): source["url"] for source in lock["_meta"].get("sources", ())}
    for section, tables in lock.items():
        if section == "_meta":
            continue
        for name, table in tables.items():
            if not marker_applies(table.get("markers"), values):
                continue
            location = table.get("path") or table.get("file")
            if "git" in table:
                location = _write_vcs_url("git", table["git"], table["ref"], table.get("subdirectory"))
            version = table.get("version", "").lstrip("=")
            index = indexes.get(table.get("index")) or next(iter(indexes.values()), None)
            packages.append(_make_package(name, version, location, table.get("editable", False), index))
    requires = lock["_meta"].get("requires", {})
    return Listing(packages, python=requires.get("python_full_version") or requires.get("python_version"))


def _write_vcs_url(system: str, url: str, commit: str, subdirectory: str | None) -> str:
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url.removeprefix(f"{system}+"))  # git@host:path
    address = f"{system}+{url}@{commit}"
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


def _find_host(urls: Iterable[str | None]) -> str | None:
    """Return the server of a package's files, which is all that they say of its index."""
    for url in filter(None, urls):
        parts = urlsplit(url)
        return PYPI if parts.hostname == "files.pythonhosted.org" else f"{parts.scheme}://{parts.netloc}"
    return None


def _make_package(
    name: str, version: str | None, source: str | None, editable: bool, index: str | None
) -> ListedPackage:
    indexes = (index,) if index and not source else ()
    return ListedPackage("pip", canonical_name(name), version or None, source, editable, indexes=indexes)
