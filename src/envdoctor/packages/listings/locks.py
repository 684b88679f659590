"""Read pylock.toml and Pipfile.lock, and what all lock files have in common."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from envdoctor.packages.listings.model import ListedPackage, Listing, Table, Target
from envdoctor.packages.pip.settings import PYPI
from envdoctor.util.package_names import canonical_name


def read_pylock(data: Table, target: Target) -> Listing:
    """Read pylock.toml (PEP 751), with all its groups and extras."""
    from packaging.pylock import Pylock, PylockValidationError

    try:
        lock = Pylock.from_dict(data)
    except PylockValidationError as error:
        raise ValueError(str(error)) from None
    packages = []
    for package in lock.packages:
        if not target.applies(str(package.marker or "")):
            continue
        location = None
        if package.vcs:
            vcs = package.vcs
            location = write_vcs_url(vcs.type, vcs.url or vcs.path or "", vcs.commit_id, vcs.subdirectory)
        elif package.directory:
            location = package.directory.path
        elif package.archive:
            location = package.archive.url or package.archive.path
            location = (
                f"{location}#subdirectory={package.archive.subdirectory}" if package.archive.subdirectory else location
            )
        editable = bool(package.directory and package.directory.editable)
        files = [*(package.wheels or ()), *([package.sdist] if package.sdist else ())]
        index = package.index or find_host(file.url for file in files)
        if not index and files:
            location = files[0].path
        packages.append(make_package(package.name, str(package.version or ""), location, editable, index))
    return Listing(packages, requires_python=str(lock.requires_python or "") or None)


def read_pipfile_lock(lock: Table, target: Target) -> Listing:
    """Read Pipfile.lock. Its sections are installed in order, so a later one replaces a package of an earlier one."""
    packages = {}
    indexes = {source.get("name"): source["url"] for source in lock["_meta"].get("sources", ())}
    for section, tables in lock.items():
        if section == "_meta":
            continue
        for name, table in tables.items():
            if not target.applies(table.get("markers")):
                continue
            location = table.get("path") or table.get("file")
            if "git" in table:
                location = write_vcs_url("git", table["git"], table["ref"], table.get("subdirectory"))
            version = table.get("version", "").lstrip("=")
            index = indexes.get(table.get("index")) or next(iter(indexes.values()), None)
            packages[name, version if target.markers is None else ""] = make_package(
                name, version, location, table.get("editable", False), index
            )
    requires = lock["_meta"].get("requires", {})
    python = requires.get("python_full_version") or requires.get("python_version")
    return Listing(list(packages.values()), python=python, tool="pipenv")


def write_vcs_url(system: str, url: str, commit: str, subdirectory: str | None) -> str:
    """Return pip's URL of a commit."""
    url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", url.removeprefix(f"{system}+"))  # git@host:path
    address = f"{system}+{url}@{commit}"
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


def find_host(urls: Iterable[str | None]) -> str | None:
    """Return the server of a package's files, which is all that they say of its index."""
    for url in filter(None, urls):
        parts = urlsplit(url)
        return PYPI if parts.hostname == "files.pythonhosted.org" else f"{parts.scheme}://{parts.netloc}"
    return None


def make_package(
    name: str, version: str | None, source: str | None = None, editable: bool = False, index: str | None = None
) -> ListedPackage:
    """Return a Python package, which comes from either a source or an index."""
    indexes = (index,) if index and not source else ()
    return ListedPackage("pip", canonical_name(name), version or None, source, editable, indexes=indexes)
