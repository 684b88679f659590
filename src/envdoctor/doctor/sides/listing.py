"""Read a listing or a lock file as a side."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.origins import find_other_channels
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.listings.model import ListedPackage, Listing
from envdoctor.packages.listings.read import read_listing
from envdoctor.privacy.redaction import register_url
from envdoctor.privacy.urls import clean_urls
from envdoctor.starter.project.sources import read_sources
from envdoctor.util.package_names import canonical_name
from envdoctor.util.project_name import read_project_name
from envdoctor.util.requirements import linux_markers

_FORMS = "Give the output of pip freeze, pip list or conda env export, a lock file, or a snapshot."


def find_listed_python(label: str, text: str) -> str | None:
    """Return the Python that a listing names, if it does."""
    listing = _read(label, text, None)
    for package in listing.packages:
        # conda's package, or the output of `python --version` above a listing.
        if package.name == "python":
            return package.version
    return listing.python


def read_listing_side(label: str, text: str, python: str | None, folder: Path) -> Reading:
    """Read a listing for one Python on Linux. Its relative paths start at `folder`."""
    listing = _read(label, text, python or DEFAULT_PYTHON)
    if listing.unpinned:
        line = clean_urls(listing.unpinned[0])[:200]
        raise EnvdoctorError(f'{label} does not say which version is installed for "{line}". {_FORMS}')
    if not listing.packages:
        raise EnvdoctorError(f"{label} lists no packages. {_FORMS}")
    side = Side(label, "listing", python)
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(listing.requires_python or "")
        if python and not any(f"{python}{patch}" in allowed for patch in ("", ".99")):
            side.notes.append(f"{label} is locked for Python {allowed}, and is tried with {python}.")
    versions: dict[str, dict[str, str]] = {"pip": {}, "conda": {}}
    for package in listing.packages:
        source = _locate(package, folder)
        if package.editable and source:
            side.editable[package.name or _name_project(source)] = source
            continue
        version = package.version or source or ""
        earlier = versions[package.kind].setdefault(package.name, version)
        if earlier != version:
            raise EnvdoctorError(
                f"{label} has {package.name} as both {earlier} and {version}, and does not say which is installed. "
                "Give the output of pip freeze instead."
            )
        if source:
            side.urls[package.name] = source
        if package.build:
            side.conda_builds[package.name] = package.build
    is_conda = bool(versions["conda"])
    for by_name in (*versions.values(), side.conda_builds):
        by_name.pop("python", None)
    # conda's explicit list leaves out what pip installed.
    pip = None if "@EXPLICIT" in text else versions["pip"]
    side = replace(side, pip=pip, conda=versions["conda"] if is_conda else None)
    channels = {package.name: "".join(package.indexes) for package in listing.packages if package.kind == "conda"}
    # PDM's lock leaves its indexes to pyproject.toml.
    default = read_sources(folder).list_indexes("") if re.search(r"(?m)^lock_version =", text) else ()
    indexes = _list_indexes(listing, default, folder)
    return Reading(side, indexes=indexes, channels=find_other_channels(channels), hides_sources=listing.hides_sources)


def _list_indexes(listing: Listing, default: tuple[str, ...], folder: Path) -> dict[str, tuple[str, ...]]:
    """Return the URLs of the indexes that a listing allows for each pip package."""
    return {
        package.name: tuple(
            url if "://" in url else (folder / url).resolve().as_uri() for url in package.indexes or default
        )
        for package in listing.packages
        if package.kind == "pip"
    }


def _name_project(source: str) -> str:
    return read_project_name(Path(source)) or canonical_name(Path(source).name)


def _read(label: str, text: str, python: str | None) -> Listing:
    try:
        return read_listing(text, linux_markers(python) if python else None)
    except EnvdoctorError as error:
        raise EnvdoctorError(f"Cannot read {label}. {error}") from None


def _locate(package: ListedPackage, folder: Path) -> str | None:
    if not package.source:
        return None
    if package.source.startswith("file:"):
        return str((folder / unquote(urlsplit(package.source).path)).resolve())
    if "://" in package.source:
        return register_url(package.source)
    return str((folder / re.sub(r"\[.*\]$", "", package.source)).resolve())
