"""Check that the indexes really stand behind a failure of uv or pip, by asking them directly."""

import hashlib
import io
import os
import re
import tarfile
import zipfile
from collections.abc import Iterable, Sequence

from pypi_simple import DistributionPackage

from envdoctor.errors import Unavailable
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.network import fetch
from envdoctor.packages.pip.index import check_find_links, check_has_packages, list_files, list_files_by_version
from envdoctor.packages.pip.settings import Indexes, read_indexes
from envdoctor.packages.pip.uv_output import find_missing_projects, find_unreadable_releases
from envdoctor.privacy.redaction import redact
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import is_same_version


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


def _check_file(indexes: Indexes, file: DistributionPackage) -> None:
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
