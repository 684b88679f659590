"""Ask pip indexes directly: for releases, for the index that one belongs to, and whether they bear out a refusal.

An answer that no working index would give raises Unavailable.
requests and pypi_simple are slow to import, and a folder that lacks a project needs neither.
"""

import hashlib
import io
import os
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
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

from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.network import fetch
from envdoctor.packages.pip.settings import Indexes, is_pypi, read_indexes
from envdoctor.packages.pip.uv_output import find_missing_projects, find_unreadable_releases
from envdoctor.privacy.redaction import clean_urls, redact, remove_credentials
from envdoctor.util.fs import file_sha256
from envdoctor.util.grouping import group_by
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import is_same_version, sort_key, sort_values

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


def find_own_index(indexes: Indexes, name: str, version: str, declared: Sequence[str] = ()) -> str | None:
    """Return a release's private index, without credentials, or None if the default index will do.

    `declared` are the indexes that a lock or a listing allows for it. With none, it came from one of the user's.
    Raise Uninstallable if its index is not configured, or does not have it.
    """
    # The only remote index is PyPI, or stands for it.
    own = [url for url in (*indexes.find_links, *indexes.all) if [url] != indexes.remote] if indexes.remote else []
    private = [url for url in declared or own if not is_pypi(url)]
    configured = []
    for address in private:
        url = indexes.find(address)
        if url is None and len(private) < len(declared) and _lacks_project(indexes, address, name):
            continue
        if url is None:
            advice = "Add it to UV_INDEX or to pip's settings"
            raise Uninstallable(f"the index {clean_urls(address)} is not one of yours. {advice}")
        configured.append(url)
    for url in configured:
        if _has_release(indexes, url, name, version) and (declared or not _is_copy(indexes, url, name)):
            return remove_credentials(url)
    if declared and len(private) == len(declared):
        # What a page of links has is not known, so uv is left to find out.
        links = [url for url in configured if url in indexes.find_links]
        if links:
            return remove_credentials(links[0])
        raise Uninstallable(f"the index {clean_urls(private[0])} does not have that release")
    return None


def _has_release(indexes: Indexes, url: str, name: str, version: str) -> bool:
    if url.startswith("file:") or url in indexes.find_links:
        versions = list(list_releases(indexes.only(url), name))
    else:
        versions = [str(file.version) for file in list_files(indexes, url, name)]
    wanted = sort_key(version, "version")
    # As in pip, 2.1.0 is also 2.1.0+cpu.
    return any(wanted in (sort_key(each, "version"), sort_key(each.partition("+")[0], "version")) for each in versions)


def _lacks_project(indexes: Indexes, url: str, name: str) -> bool:
    """Return whether an index is seen to work, and to have no project of this name."""
    try:
        if url.startswith("file:") or list_files(indexes, url, name):
            return False
        check_has_packages(indexes, url, ())
    except Unavailable:
        return False
    return True


def _is_copy(indexes: Indexes, url: str, name: str) -> bool:
    """Return whether a folder of packages has the default index's own file of a project, and so is only a cache."""
    if not (url.startswith("file:") and indexes.default in indexes.remote):
        return False
    [folder] = indexes.only(url).folders
    files = [(folder / file.filename, file.digests) for file in list_files(indexes, str(indexes.default), name)]
    return any(path.is_file() and file_sha256(path) == digests.get("sha256") for path, digests in files)


def confirm_refusal(indexes: Indexes, requirements: Iterable[str], output: str) -> None:
    """Raise Unavailable unless each index answers properly about what the output calls missing or unreadable."""
    for folder in indexes.folders:
        if not os.access(folder, os.R_OK):  # uv takes it for an index with no packages
            raise Unavailable(f"the package index {folder} is missing or cannot be read. Correct its path.")
    requested = [canonical_name(item) for item in requirements if "://" not in item]
    missing = find_missing_projects(output)
    # What uv could read about a project's dependencies, some index gave it.
    parents = map(canonical_name, re.findall(r"([\w.-]+)\S* depends? on", output))
    likely_projects = dict.fromkeys([*parents, *requested])
    for index in indexes.remote:
        found = [list_files(indexes, index, project) for project in missing or requested[:1] or ["pip"]]
        if missing and not any(found):
            check_has_packages(indexes, index, likely_projects)
    if missing:
        for url in indexes.find_links:
            if not url.startswith("file:"):
                check_find_links(indexes, url)
    _check_unreadable_releases(indexes, output)


def confirm_choice(indexes: Indexes, spec: EnvironmentSpec, pins: Sequence[str]) -> None:
    """Raise Unavailable if uv chose versions while an index that the recipe names showed no package at all.

    To uv, an index that answers 404 to everything just lacks the package, so it takes another index's older release.
    The machine's own indexes are not asked: a private one may rightly have none of these packages, and list no others.
    """
    if set(pins) <= set(spec.pip.named):
        return
    of_machine = set(read_indexes().remote) - set(map(indexes.find, spec.pip_index))
    projects = dict.fromkeys(canonical_name(item) for item in (*spec.pip.named, *pins) if "://" not in item)
    for index in indexes.remote:
        if index not in of_machine:
            check_has_packages(indexes, index, projects)


def check_pip_saw_releases(indexes: Indexes, output: str) -> None:
    """Raise Unavailable if pip found no release of a project that has one for every platform.

    pip is silent about an error page, so this is the only trace of an outage that has ended.
    """
    unseen = re.search(r"the requirement ([\w.-]+).*\(from versions: none\)", output)
    if not unseen or "Ignored the following" in output:
        return
    for index in indexes.remote:
        for file in list_files(indexes, index, canonical_name(unseen[1])):
            if file.filename.endswith(("py3-none-any.whl", ".tar.gz")) and not file.is_yanked:
                raise Unavailable(f"pip found no release of {unseen[1]}, although the index has some now")


def _check_unreadable_releases(indexes: Indexes, output: str) -> None:
    """Raise Unavailable if uv could not read a release because a server sends something else in place of its files."""
    for project, version in find_unreadable_releases(output):
        releases = list_files_by_version(indexes, project)
        files = [file for each in releases if is_same_version(each, version) for file in releases[each]]
        if indexes.remote and not (files or indexes.folders):
            raise Unavailable(f"what was downloaded as {project} {version} cannot be read")
        for file in files:
            _check_file(indexes, file)


def _check_file(indexes: Indexes, file: "DistributionPackage") -> None:
    verify = indexes.verifies(file.url)
    if file.has_metadata and not re.search(r"^Name:", fetch(file.metadata_url, verify=verify).text, re.MULTILINE):
        raise Unavailable(redact(f"{file.metadata_url} answered with something that is not a package's metadata"))
    content = fetch(file.url, verify=verify).content
    if "sha256" in file.digests:
        is_intact = hashlib.sha256(content).hexdigest() == file.digests["sha256"]
    else:
        is_intact = zipfile.is_zipfile(io.BytesIO(content)) or tarfile.is_tarfile(io.BytesIO(content))
    if not is_intact:
        raise Unavailable(redact(f"{file.url} answered with something other than the file that the index lists"))
