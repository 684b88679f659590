"""Find the versions that a `discover` key stands for, by asking an index."""

import logging
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from envdoctor.errors import Unavailable
from envdoctor.matrix.expand.cells import with_axis
from envdoctor.matrix.model import CommitDiscovery, Discovered, Discovery, Matrix, Overlay
from envdoctor.matrix.render.file_refs import locate_remote
from envdoctor.matrix.selectors import version_range
from envdoctor.packages import git
from envdoctor.packages.conda.installer import CondaInstaller
from envdoctor.packages.ecosystem import ECOSYSTEMS, ReleaseSources
from envdoctor.packages.pip.index import check_has_packages
from envdoctor.packages.pip.settings import Indexes, read_indexes
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.privacy.redaction import redact, register_url, remove_credentials
from envdoctor.settings import Settings
from envdoctor.state import Difference
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import parse_version, sort_key, sort_values

log = logging.getLogger(__name__)

_AFTER_ALL = "999!0"


def discover(
    matrix: Matrix, settings: Settings, *, fixed: Discovered | None = None, last: Discovered | None = None
) -> Matrix:
    """Return the matrix with each `discover` replaced by its versions.

    The lists in `fixed` are used without asking. Those in `last`, from stored results, are used when an index is down.
    """
    cache = ResolutionCache(settings)
    for axis in matrix.axes.values():
        fixed_lists = (fixed or {}).get(axis.name, {})
        last_lists = (last or {}).get(axis.name, {})
        found = {}
        titles: dict[str, str] = {}
        for name, value in axis.values.items():
            if not value.discovery:
                continue
            versions = fixed_lists.get(name)
            if isinstance(value.discovery, CommitDiscovery):
                stored = versions or last_lists.get(name)
                commits = _find_commits(value.discovery, matrix.path.parent, settings, cache, stored)
                found[name] = versions or list(commits)[-(value.discovery.last or 0) :]
                titles |= commits
                continue
            if not versions:
                sources = ReleaseSources(_read_pip_indexes(matrix, value.overlay), CondaInstaller(settings, cache))
                versions = list_versions(value.discovery, sources, cache, last_lists.get(name))
            if not versions:
                errors = matrix.new_error_collector()
                hint = "Check the name and the range; nightlies need prereleases: true."
                message = f'no version of "{value.discovery.package}" fits. {hint}'
                errors.add((*value.overlay.place, "discover"), message, key=True)
                raise errors.error()
            found[name] = versions
        if found:
            matrix = with_axis(matrix, axis.with_versions(found, titles))
    return matrix


def select_versions(releases: Mapping[str, bool], wanted: Discovery) -> list[str]:
    """Return the versions that `wanted` asks for, oldest first. `releases` says whether each one is yanked."""
    versions = sort_values(releases, "version")
    if wanted.range:
        versions = list(filter(version_range(wanted.range, "version"), versions))
    newest_in_series: dict[object, str] = {}
    oldest = None
    for text in versions:
        version = parse_version(text)
        if releases[text] and not wanted.yanked:
            continue
        if version.is_prerelease and not wanted.prereleases:
            continue
        oldest = oldest or text
        series = {"release": version, "minor": (version.major, version.minor), "major": version.major}
        newest_in_series[series[wanted.each]] = text
    selected = list(newest_in_series.values())[-(wanted.last or 0) :]
    if wanted.floor and oldest and oldest not in selected:
        selected.insert(0, oldest)
    return selected


def _read_pip_indexes(matrix: Matrix, overlay: Overlay) -> Indexes:
    """Return the user's indexes, with those of the matrix that are not templates."""
    urls = [*matrix.shared.keys.get("pip_index", ()), *overlay.keys.get("pip_index", ())]
    return read_indexes(tuple(register_url(url) for url in urls if "{{" not in url))


def list_versions(
    wanted: Discovery, sources: ReleaseSources, cache: ResolutionCache, stored: list[str] | None = None
) -> list[str]:
    """Ask the index. In an outage, use the `stored` list, or else the last one in the cache."""
    key = ("releases", wanted.kind, wanted.package, sources.pip_indexes.urls_without_credentials)
    try:
        releases = cache.get_or_compute(key, dict[str, bool], lambda: _list_releases(wanted, sources, stored))
    except Unavailable as outage:
        versions = stored or select_versions(cache.last(key, dict[str, bool]) or {}, wanted)
        if not versions:
            raise Unavailable(
                f"Cannot discover versions of {wanted.package}, and no earlier list is kept: {outage}"
            ) from None
        log.warning("Cannot discover versions of %s, so the last list is used: %s", wanted.package, outage)
        return versions
    return select_versions(releases, wanted)


def _list_releases(wanted: Discovery, sources: ReleaseSources, stored: list[str] | None) -> dict[str, bool]:
    """List the releases. If the newest stored one is gone, an index that shows no package at all is down."""
    releases = ECOSYSTEMS[wanted.kind].list_releases(wanted.package, sources)
    newest = sort_values([*releases, *(stored or ())], "version")[-1:]
    if wanted.kind == "pip" and not releases.keys() >= set(newest):
        for index in sources.pip_indexes.remote:
            check_has_packages(sources.pip_indexes, index, [canonical_name(wanted.package)])
    return releases


def _find_commits(
    wanted: CommitDiscovery, folder: Path, settings: Settings, cache: ResolutionCache, stored: list[str] | None
) -> dict[str, str]:
    """Return the subject of each commit, by id. If a URL cannot be asked, use the cached list, or else `stored`."""
    remote = register_url(locate_remote(wanted.git, folder))
    if git.is_local(remote):
        return git.list_commits(remote, wanted.range)
    key = ("commits", remove_credentials(remote), wanted.range)
    try:
        if settings.no_download:
            raise Unavailable("downloads are turned off (--no-download)")
        return cache.get_or_compute(key, dict[str, str], lambda: git.list_commits(remote, wanted.range))
    except Unavailable as outage:
        commits = cache.last(key, dict[str, str]) or dict.fromkeys(stored or (), "")
        if not commits:
            raise Unavailable(redact(f"Cannot list the commits of {remote}: {outage}")) from None
        log.warning("Cannot list the commits of %s, so the last list is used: %s", redact(remote), outage)
        return commits


def list_between(
    difference: Difference, sources: ReleaseSources, cache: ResolutionCache
) -> tuple[list[str], list[str]] | None:
    """Return the releases between the good and the bad version, starting at the good one, and then the yanked ones.

    With no bad version, return all later ones. Return None if there is no list.
    Raise Unavailable if the index does not answer.
    """
    good, bad = sort_key(difference.good or "", "version"), sort_key(difference.bad or _AFTER_ALL, "version")
    if good is None or bad is None:
        return None
    # Between two nightly builds, the other nightly builds are the releases.
    prereleases = good.is_prerelease and bad.is_prerelease
    wanted = Discovery("pip" if difference.kind == "pip" else "conda", difference.name, prereleases=prereleases)
    versions = list_versions(wanted, sources, cache)
    if not versions:
        return None
    keys = {version: parse_version(version) for version in list_versions(replace(wanted, yanked=True), sources, cache)}
    if difference.kind == "python":
        # 3.12 stands for the newest 3.12.x.
        good, bad = (
            max((key for key in keys.values() if key.release[:2] == end.release), default=end) for end in (good, bad)
        )
    between = [version for version, key in keys.items() if min(good, bad) < key < max(good, bad)]
    between = between if good < bad else between[::-1]
    return [each for each in between if each in versions], [each for each in between if each not in versions]
