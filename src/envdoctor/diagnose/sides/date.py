"""Make the good side from a date: the bad side's packages, each as it stood on that day."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.diagnose.model import Side
from envdoctor.diagnose.sides.uv import run_uv_pip
from envdoctor.errors import BuildFailed, EnvdoctorError, Uninstallable
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.listings.read import read_listing
from envdoctor.packages.pip.index import list_files
from envdoctor.packages.pip.settings import Indexes, read_indexes
from envdoctor.settings import Settings
from envdoctor.util.clock import format_timestamp, now
from envdoctor.util.versions import parse_timestamp, sort_key, sort_values

_REQUESTS_AT_ONCE = 8


def read_date(label: str, bad: Side, python: str | None, settings: Settings) -> Side:
    """Return the bad side as it was on a date. No package is newer than on the bad side."""
    try:
        moment = parse_timestamp(label)
    except ValueError as error:
        raise EnvdoctorError(str(error)) from None
    if moment.date() > now().date():
        raise EnvdoctorError(f"{label} is in the future. Give a day on which the command worked.")
    if not bad.pip:
        raise EnvdoctorError(f"A date takes the pip packages of {bad.label} back in time, but it has none.")
    side = replace(bad, label=label, source="date", date=label[:10], interpreter=None, image=None, notes=[])
    side = replace(side, python=python or bad.python, apt=None)
    target = ".".join((side.python or DEFAULT_PYTHON).split(".")[:2])
    indexes = read_indexes()
    names = [name for name in bad.pip if name not in bad.urls]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        uploads = list(pool.map(lambda name: _list_uploads(indexes, name, target), names))
    undated = [name for name, times in zip(names, uploads, strict=True) if not times]
    if len(undated) == len(names):
        raise EnvdoctorError(f"The package index gives no upload dates for the packages of {bad.label}.")
    versions = {}
    for name, times in zip(names, uploads, strict=True):
        version = _choose_version(times, bad.pip[name], moment)
        if version:
            versions[name] = version
    if undated:
        side.notes.append(f"The index has no upload dates for {', '.join(undated)}, so the date does not change them.")
    if bad.conda:
        side.notes.append("The date does not change conda packages.")
    unchanged = {name: bad.pip[name] for name in (*undated, *bad.urls) if name in bad.pip}
    return replace(side, pip=_resolve(versions, bad.pip, moment, target, settings) | unchanged)


def _list_uploads(indexes: Indexes, name: str, python: str) -> dict[str, datetime]:
    """Return when each release that supports this Python was first uploaded."""
    uploads: dict[str, datetime] = {}
    for index in indexes.remote:
        for file in list_files(indexes, index, name):
            if file.version and file.upload_time and not file.is_yanked and _supports(file.requires_python, python):
                uploads[file.version] = min(file.upload_time, uploads.get(file.version, file.upload_time))
    return uploads


def _supports(requires_python: str | None, python: str) -> bool:
    try:
        return f"{python}.99" in SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True


def _choose_version(uploads: dict[str, datetime], current: str, moment: datetime) -> str | None:
    """Return the latest release of that time that is not after the current one, or None if there was none yet."""
    limit = sort_key(current, "version")
    existing = sort_values([version for version, time in uploads.items() if time <= moment], "version")
    stable = []
    for version in existing:
        key = sort_key(version, "version")
        if key == limit:
            return current
        if key and limit and key < limit and not key.is_prerelease:
            stable.append(version)
    return stable[-1] if stable else None


def _resolve(
    versions: dict[str, str], current: dict[str, str], moment: datetime, python: str, settings: Settings
) -> dict[str, str]:
    """Return versions that fit together, with the dependencies that they had then. If none do, keep `versions`."""
    requirements = []
    for name, version in versions.items():
        requirements.append(f"{name}=={version}" if version == current[name] else f"{name}<={version}")
    arguments = ["compile", "-", "--no-header", "--no-annotate", "--exclude-newer", format_timestamp(moment)]
    try:
        listing = read_listing(run_uv_pip(arguments, requirements, python, settings))
    except (Uninstallable, BuildFailed):
        return versions
    return {package.name: package.version for package in listing.packages if package.version}
