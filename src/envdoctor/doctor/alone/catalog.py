"""The releases that could replace a package, when each came out, and which of them the project allows."""

import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from packaging.specifiers import SpecifierSet

from envdoctor.doctor.mixer import Mixer
from envdoctor.engines.common import Resolvers
from envdoctor.errors import EnvdoctorError, SetupError
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.conda.installer import host_target
from envdoctor.packages.ecosystem import is_satisfied, parse_requirements, python_markers
from envdoctor.packages.pip.index import Release, list_dated_releases
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.starter.project.metadata import read_metadata, read_sources
from envdoctor.state import Key
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import is_same_version, minor_version, sort_values

_REQUESTS_AT_ONCE = 8


class Catalog:
    """Asks each package's own index, once. `declared` has what the project in the current folder requires."""

    def __init__(self, mixer: Mixer, python: str | None, resolvers: Resolvers, notes: list[str]) -> None:
        self.declared = read_declared(Path.cwd(), python)
        # Set once no edit within the project's requirements has helped.
        self.ignores_declared = False
        self.has_refused = False
        self._mixer, self._python, self._resolvers, self._notes = mixer, python, resolvers, notes
        self._own_sources = read_sources(Path.cwd())
        self._releases: dict[Key, list[Release]] = {}
        self._is_offline = False

    def prefetch(self, keys: Iterable[Key]) -> None:
        """Ask for several packages at once."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(self.list_releases, keys))

    def list_usable(self, key: Key) -> list[Release]:
        """Return the stable releases that can be installed and that the project allows, oldest first."""
        stable = [each for each in self.list_releases(key) if each.is_usable and not each.is_prerelease]
        return [each for each in stable if self.allows(key, each.version)]

    def list_between(self, key: Key, first: str, last: str) -> tuple[list[str], list[str]]:
        """Return the releases from one version to another, and those between them that cannot be installed."""
        releases = {each.version: each for each in self.list_releases(key) if not each.is_prerelease}
        ordered = sort_values({first, last, *releases}, "version")
        start, end = ordered.index(first), ordered.index(last)
        inner = ordered[start + 1 : end] if start < end else ordered[end + 1 : start][::-1]
        usable = [version for version in inner if releases[version].is_usable]
        return [first, *usable, last], [version for version in inner if version not in usable]

    def find_day(self, key: Key, version: str) -> datetime | None:
        """Return when a release came out."""
        return next((each.day for each in self.list_releases(key) if is_same_version(each.version, version)), None)

    def allows(self, key: Key, version: str | None) -> bool:
        """Return whether the project's requirements allow a version, or for None the package's absence."""
        fits = key.name not in self.declared or is_satisfied(self.declared[key.name], version)
        self.has_refused |= not fits
        return fits or self.ignores_declared

    def list_releases(self, key: Key) -> list[Release]:
        """Return all releases, oldest first."""
        if key not in self._releases:
            try:
                self._releases[key] = [] if self._is_offline else self._ask(key)
            except SetupError as error:
                self._is_offline, self._releases[key] = True, []
                self._notes.append(f"Other releases could not be tried: {error.summary}")
        return self._releases[key]

    def _ask(self, key: Key) -> list[Release]:
        index = self._mixer.find_index(key.name)
        installed = self._mixer.ends["bad"].get(key)
        if not self._mixer.has_releases(key.name):
            return []
        if key.kind == "conda":
            versions = self._resolvers.conda.list_versions(host_target(), key.name)
            return [Release(version) for version in sort_values(versions, "version")]
        if not installed and (key.name in self._own_sources.packages or self._own_sources.options):
            return []  # the project takes it from somewhere else than the default index
        indexes = read_indexes().only(index)
        name = ("dated releases", key.name, self._python, indexes.urls_without_credentials)
        ask = partial(list_dated_releases, indexes, key.name, minor_version(self._python or DEFAULT_PYTHON))
        releases = self._resolvers.resolutions.get_or_compute(name, list[Release], ask)
        # An index that lacks the installed release may have a stranger's package by that name.
        is_known = not installed or any(is_same_version(each.version, installed.partition("+")[0]) for each in releases)
        return releases if is_known else []


def read_declared(folder: Path, python: str | None) -> dict[str, SpecifierSet]:
    """Return what a project's metadata and its requirements files ask for. What cannot be read is left out."""
    lines: list[str] = []
    with suppress(EnvdoctorError):
        project = read_metadata(folder)
        optional = [line for group in (*project.extras.values(), *project.groups.values()) for line in group]
        # Extras may exclude each other, so they only name packages.
        lines += [*project.dependencies, *map(canonical_name, optional)]
    for file in sorted(folder.glob("requirements*.txt")):
        with suppress(OSError):
            lines += [re.split(r"\s(?:#|--|\\)", line)[0] for line in decode_text(file.read_bytes()).splitlines()]
    declared: dict[str, SpecifierSet] = defaultdict(SpecifierSet)
    for requirement in parse_requirements(lines, python_markers(python)):
        if not requirement.url:
            declared[canonical_name(requirement.name)] &= requirement.specifier
    return dict(declared)
