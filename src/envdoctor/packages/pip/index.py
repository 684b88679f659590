"""Ask pip indexes directly, without uv. An answer that no working index would give raises Unavailable.

requests and pypi_simple are slow to import, and a folder that lacks a project needs neither.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from glob import glob
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import Struct
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from envdoctor.errors import Unavailable
from envdoctor.packages.network import fetch
from envdoctor.packages.pip.settings import Indexes
from envdoctor.privacy.redaction import redact
from envdoctor.util.grouping import group_by
from envdoctor.util.versions import sort_key, sort_values

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage
    from requests import Response

# This index answers 403 for a project that it does not have.
_HOST_WITH_403_FOR_404 = "download.pytorch.org"
# Every mirror of PyPI has this project.
_WELL_KNOWN_PROJECT = "pip"
_MAX_LISTED_PROJECTS_TRIED = 3


def list_releases(indexes: Indexes, project: str) -> dict[str, bool]:
    """Return each version of a project, and whether all its files are yanked."""
    releases = list_files_by_version(indexes, project)
    yanked = {version: all(file.is_yanked for file in files) for version, files in releases.items()}
    for folder in indexes.folders:
        yanked |= dict.fromkeys(_list_in_folder(folder, project), False)
    if not yanked:
        for index in indexes.remote:
            check_has_packages(indexes, index, ())
    return yanked


def list_files_by_version(indexes: Indexes, project: str) -> "dict[str, list[DistributionPackage]]":
    """Return the files that all remote indexes have for a project."""
    files = chain.from_iterable(list_files(indexes, index, project) for index in indexes.remote)
    return group_by(files, lambda file: str(file.version))


def list_files(indexes: Indexes, index: str, project: str) -> "list[DistributionPackage]":
    """Return the files that one index has for a project."""
    from pypi_simple import ProjectPage

    url = f"{index.rstrip('/')}/{project}/"
    response = _fetch_page(indexes, url)
    if response is None:
        return []
    try:
        page = ProjectPage.from_response(response, project)
    except ValueError:
        raise _not_an_index_error(url, response) from None
    files = [file for file in page.packages if file.version]
    # Any web page can be read as a list of no files. An index's own empty page says what it is.
    if not (files or page.repository_version or re.search(r"links for", response.text, re.IGNORECASE)):
        raise _not_an_index_error(url, response)
    return files


def check_has_packages(indexes: Indexes, index: str, likely_projects: Iterable[str]) -> None:
    """Raise Unavailable unless the index has some project. Only then does its "not found" mean anything."""
    for project in chain(likely_projects, [_WELL_KNOWN_PROJECT], _list_some_projects(indexes, index)):
        if list_files(indexes, index, project):
            return
    raise Unavailable(redact(f"{index} has no package at all, so it may be down, or its address may be wrong"))


def check_find_links(indexes: Indexes, url: str) -> None:
    """Raise Unavailable unless a --find-links page links to a package."""
    response = fetch(url, verify=indexes.verifies(url))
    if not re.search(r"\.(whl|tar\.gz|zip)\b", f"{url} {response.text}"):
        raise _not_an_index_error(url, response)


def _list_in_folder(folder: Path, project: str) -> Iterator[str]:
    """Yield the version of each file of a project in a folder, or in the project's own folder there."""
    start = re.compile("[-_.]+".join(map(re.escape, project.split("-"))) + r"-v?\d", re.IGNORECASE)
    for place in (folder, folder / project):
        for file in filter(start.match, glob("*", root_dir=place)):  # noqa: PTH207 - a mirror has thousands of names
            from pypi_simple import parse_filename

            with suppress(ValueError):
                name, version, _ = parse_filename(file)
                if canonicalize_name(name) == project:
                    yield version


def _list_some_projects(indexes: Indexes, index: str) -> Iterator[str]:
    """Yield the first projects on an index's front page, which not every index has."""
    from pypi_simple import IndexPage

    with suppress(Unavailable, ValueError):
        response = _fetch_page(indexes, f"{index.rstrip('/')}/")
        if response:
            yield from map(canonicalize_name, IndexPage.from_response(response).projects[:_MAX_LISTED_PROJECTS_TRIED])


def _fetch_page(indexes: Indexes, url: str) -> "Response | None":
    """Return a page of an index, or None if the index has no such page."""
    from pypi_simple import ACCEPT_JSON_PREFERRED

    not_found = (403, 404) if urlsplit(url).hostname == _HOST_WITH_403_FOR_404 else (404,)
    response = fetch(url, accept=ACCEPT_JSON_PREFERRED, verify=indexes.verifies(url), allowed=not_found)
    return response if response.ok else None


def _not_an_index_error(url: str, response: "Response") -> Unavailable:
    title = re.search(r"<(?:title|h1)[^>]*>\s*([^<]{1,80})", response.text, re.IGNORECASE)
    page = f'a page titled "{" ".join(title[1].split())}"' if title else "a page"
    redirect = "a redirect to " if response.history else ""
    return Unavailable(redact(f"{url} answered with {redirect}{page} that is not a list of packages"))


class Release(Struct, frozen=True):
    """`is_usable` means that it is not yanked, and has a wheel for this Python and this machine."""

    version: str
    day: datetime | None = None
    is_usable: bool = True
    is_yanked: bool = False
    # Whether its Requires-Python allows this Python, and whether it has a wheel for any.
    is_allowed: bool = True
    has_wheels: bool = True

    @property
    def is_prerelease(self) -> bool:
        """Whether an installer takes it only if it must."""
        key = sort_key(self.version, "version")
        return bool(key and key.is_prerelease)


def list_dated_releases(indexes: Indexes, name: str, python: str) -> list[Release]:
    """Return a package's releases, oldest version first. `python` is a series, such as 3.12."""
    series = tuple(map(int, python.split(".")))
    interpreter = f"cp{series[0]}{series[1]}"
    accepted = {
        *tags.cpython_tags(series, [interpreter, f"{interpreter}m"]),
        *tags.compatible_tags(series, interpreter),
    }
    files = list_files_by_version(indexes, name)
    releases = []
    for version in sort_values(files, "version"):
        allowed = [file for file in files[version] if _allows(file.requires_python, python)]
        releases.append(
            Release(
                version,
                min((file.upload_time for file in files[version] if file.upload_time), default=None),
                is_usable=any(_fits(file.filename, accepted) and not file.is_yanked for file in allowed),
                is_yanked=all(file.is_yanked for file in files[version]),
                is_allowed=bool(allowed),
                has_wheels=any(file.filename.endswith(".whl") for file in files[version]),
            )
        )
    return releases


def _fits(file_name: str, accepted: set[tags.Tag]) -> bool:
    with suppress(ValueError):
        return not accepted.isdisjoint(parse_wheel_filename(file_name)[3])
    return False


def _allows(requires_python: str | None, python: str) -> bool:
    try:
        return f"{python}.99" in SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
