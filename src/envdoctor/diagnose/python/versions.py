"""List the releases of a package or of Python."""

from typing import Literal

from envdoctor.diagnose.model import Difference, Key
from envdoctor.engines.build import Resolvers
from envdoctor.matrix.model import Discovery
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.discovery import select_versions
from envdoctor.packages.manager import ReleaseSources
from envdoctor.packages.pip.installer import read_environment_indexes
from envdoctor.packages.registry import MANAGERS
from envdoctor.util.versions import parse_version, sort_key


def list_versions(
    key: Key, spec: EnvironmentSpec, resolvers: Resolvers, index: str | None = None, *, prereleases: bool = False
) -> list[str]:
    """Return the releases that are not yanked, oldest first. Raise Unavailable if the index does not answer."""
    kind: Literal["pip", "conda"] = "pip" if key.kind == "pip" else "conda"
    releases = _read_releases(kind, key.name, spec, resolvers, index)
    return select_versions(releases, Discovery(kind=kind, package=key.name, prereleases=prereleases))


def list_yanked(
    difference: Difference, spec: EnvironmentSpec, resolvers: Resolvers, index: str | None = None
) -> list[str]:
    """Return a pip package's yanked releases between the good and the bad version."""
    if difference.kind != "pip":
        return []
    releases = _read_releases("pip", difference.name, spec, resolvers, index)
    low, high = sorted(parse_version(str(version)) for version in (difference.good, difference.bad))
    versions = select_versions(releases, Discovery(kind="pip", package=difference.name, yanked=True))
    return [version for version in versions if releases[version] and low < parse_version(version) < high]


def list_between(
    difference: Difference, spec: EnvironmentSpec, resolvers: Resolvers, index: str | None = None
) -> list[str] | None:
    """Return the releases between the good and the bad version, starting at the good one. None if there is no list."""
    good, bad = sort_key(difference.good or "", "version"), sort_key(difference.bad or "", "version")
    if good is None or bad is None:
        return None
    # Between two nightly builds, the other nightly builds are the releases.
    versions = list_versions(
        difference.key, spec, resolvers, index, prereleases=good.is_prerelease and bad.is_prerelease
    )
    if not versions:
        return None
    keys = {version: parse_version(version) for version in versions}
    if difference.kind == "python":
        # 3.12 stands for the newest 3.12.x.
        good, bad = (
            max((key for key in keys.values() if key.release[:2] == end.release), default=end) for end in (good, bad)
        )
    between = [version for version, key in keys.items() if min(good, bad) < key < max(good, bad)]
    return between if good < bad else between[::-1]


def _read_releases(
    kind: str, name: str, spec: EnvironmentSpec, resolvers: Resolvers, index: str | None
) -> dict[str, bool]:
    """Return each release, and whether it is yanked. A package that has its own `index` is asked of no other."""
    indexes = read_environment_indexes(spec)
    sources = ReleaseSources(indexes.only(index) if index else indexes, resolvers.conda)
    return resolvers.resolutions.get_or_compute(
        ("releases", kind, name, sources.pip_indexes.urls_without_credentials),
        dict[str, bool],
        lambda: MANAGERS[kind].list_releases(name, sources),
    )
