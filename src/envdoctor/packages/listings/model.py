"""What a listing or a lock file says."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from packaging.markers import Marker

from envdoctor.util.package_syntax import canonical_name

Table = dict[str, Any]


class Target(Struct, frozen=True):
    """What a listing is read for."""

    # The values of environment markers (PEP 508). None selects every package.
    markers: dict[str, str] | None = None
    # The versions in the project's environment, if there is one. They show which extras and groups are in use.
    installed: Mapping[str, str] | None = None
    # The project's pyproject.toml, and the name of its environment, for a lock that has several.
    project: Table = {}
    environment: str = ""

    def applies(self, marker: str | None, extras: tuple[str, ...] = ()) -> bool:
        """Return whether a marker is true with no extra, or with any of `extras`. Every group of a lock counts."""
        if not marker or self.markers is None:
            return True
        named = frozenset(re.findall(r"""["']([^"']+)["'] in (?:extras|dependency_groups)""", marker))
        values: dict[str, Any] = {**self.markers, "extras": named, "dependency_groups": named}
        return any(Marker(marker).evaluate({**values, "extra": extra}) for extra in ("", *extras))

    def may_have(self, name: str) -> bool:
        """Return whether a package is installed, or that is not known."""
        return self.installed is None or canonical_name(name) in self.installed

    def read_setting(self, *path: str) -> Any:
        """Return a value of pyproject.toml, or None."""
        value: Any = self.project
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value


class ListedPackage(Struct, frozen=True):
    """One package of a listing. `source` is its URL or folder, if it does not come from an index."""

    kind: str
    name: str
    version: str | None = None
    source: str | None = None
    editable: bool = False
    # conda's build string.
    build: str | None = None
    # The indexes or the conda channel that it may have come from, if the listing says.
    indexes: tuple[str, ...] = ()
    # The version stands for every release that starts with it.
    is_series: bool = False


class Listing(Struct, frozen=True):
    """The packages of a listing. A package appears twice if the listing has two versions of it."""

    packages: list[ListedPackage]
    # The Python that the listing names, and the range of Pythons that it allows.
    python: str | None = None
    requires_python: str | None = None
    # The lines that ask for a package or another file, but do not say which version is installed.
    unpinned: list[str] = []
    # It shows a package from a folder or a URL like any other, as `pip list` does.
    hides_sources: bool = False
    # The tool whose lock file it is.
    tool: str | None = None
    # The conda channels that any package may come from.
    channels: list[str] = []


def make_package(
    name: str, version: str | None, source: str | None = None, editable: bool = False, index: str | None = None
) -> ListedPackage:
    """Return a Python package, which comes from either a source or an index."""
    indexes = (index,) if index and not source else ()
    return ListedPackage("pip", canonical_name(name), version or None, source, editable, indexes=indexes)


def make_conda_package(name: str, version: str, build: str | None, channel: str | None = None) -> ListedPackage:
    """Return a row of conda's list, which also shows what pip installed."""
    if build in ("pypi_0", "<pip>", "dev_0"):
        return make_package(name, version)
    return ListedPackage("conda", name.lower(), version, build=build, indexes=(channel,) if channel else ())
