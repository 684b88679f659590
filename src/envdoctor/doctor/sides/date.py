"""Make the good side from a date: the bad side's packages, each as it stood on that day."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import datetime
from tempfile import NamedTemporaryFile

from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envdoctor.doctor.model import Side
from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.errors import BuildFailed, EnvdoctorError, Uninstallable
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.conda.installer import CondaInstaller
from envdoctor.packages.conda.target import host_target
from envdoctor.packages.listings.read import read_listing
from envdoctor.packages.pip.index import list_files
from envdoctor.packages.pip.settings import Indexes, read_indexes
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.settings import Settings
from envdoctor.util.clock import format_timestamp, now
from envdoctor.util.versions import minor_version, parse_timestamp, sort_key, sort_values

_REQUESTS_AT_ONCE = 8


def read_date(label: str, bad: Side, python: str | None, settings: Settings) -> Side:
    """Return the bad side as it was on a date. No package is newer than on the bad side."""
    try:
        moment = parse_timestamp(label)
    except ValueError as error:
        raise EnvdoctorError(str(error)) from None
    if moment.date() > now().date():
        raise EnvdoctorError(f"{label} is in the future. Give a day on which the command worked.")
    if not (bad.pip or bad.conda):
        raise EnvdoctorError(f"A date takes the pip and conda packages of {bad.label} back in time, but it has none.")
    side = replace(deepcopy(bad), label=label, source="date", interpreter=None, image=None, apt=None, notes=[])
    side = replace(side, python=python or bad.python)
    if bad.conda:
        side = _take_conda_back(side, bad, settings)
    if bad.pip:
        side = _take_pip_back(side, bad.pip, moment, settings)
    return side


def _take_conda_back(side: Side, bad: Side, settings: Settings) -> Side:
    """Solve the packages that nothing else needs as of the date. The names of their libraries change over time."""
    conda = CondaInstaller(settings, ResolutionCache(settings))
    versions = bad.conda or {}
    try:
        pins = [f"{name} =={version}" for name, version in versions.items()]
        needed: set[str] = set()
        for package in conda.solve(host_target(), pins, python=_minor_version(bad)):
            needed.update(requirement.split()[0] for requirement in package.depends)
        specs = [f"{name} <={version}" for name, version in versions.items() if name not in needed]
        solved = conda.solve(host_target(), specs, python=_minor_version(side), as_of=side.label)
    except Uninstallable as error:
        side.notes.append(f"The date does not change conda packages, which cannot be solved for it: {error}")
        return side
    packages = [package for package in solved if package.name != "python"]
    return replace(
        side,
        python=next(package.version for package in solved if package.name == "python"),
        conda={package.name: package.version for package in packages},
        conda_builds={package.name: package.build for package in packages},
    )


def _take_pip_back(side: Side, current: dict[str, str], moment: datetime, settings: Settings) -> Side:
    python = _minor_version(side)
    indexes = read_indexes()
    names = [name for name in current if name not in side.urls | side.unavailable]
    own = {name: indexes.only(index) for name, index in side.indexes.items()}
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        uploads = list(pool.map(lambda name: _list_uploads(own.get(name, indexes), name, python), names))
    versions = {}
    undated = []
    for name, times in zip(names, uploads, strict=True):
        version = _choose_version(times, current[name], moment)
        if version:
            versions[name] = version
        elif not times:
            undated.append(name)
    if undated:
        side.notes.append(f"The index has no upload dates for {', '.join(undated)}, so the date does not change them.")
    kept = {name: version for name, version in current.items() if name in undated or name not in names}
    kept |= {name: version for name, version in versions.items() if name in own}
    if not side.conda:  # conda's packages may be what pip's need
        public = {name: version for name, version in versions.items() if name not in kept}
        versions = _resolve(public, current, moment, side, {*kept, *own, *side.editable}, settings)
    return replace(side, pip=versions | kept)


def _minor_version(side: Side) -> str:
    return minor_version(side.python or DEFAULT_PYTHON)


def _list_uploads(indexes: Indexes, name: str, python: str) -> dict[str, datetime]:
    """Return when each release that supports this Python was first uploaded."""
    uploads: dict[str, datetime] = {}
    for index in indexes.remote:
        for file in list_files(indexes, index, name):
            if (
                file.version
                and file.upload_time
                and not file.is_yanked
                and supports_python(file.requires_python, python)
            ):
                uploads[file.version] = min(file.upload_time, uploads.get(file.version, file.upload_time))
    return uploads


def supports_python(requires_python: str | None, python: str) -> bool:
    """Return whether a release's Requires-Python allows a series of Python."""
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
    versions: dict[str, str], current: dict[str, str], moment: datetime, side: Side, own: set[str], settings: Settings
) -> dict[str, str]:
    """Return versions that fit together, with the dependencies that they had then. If none do, keep `versions`.

    The packages in `own` have another source, and the index is not asked for them, whatever requires them.
    """
    requirements = []
    for name, version in versions.items():
        requirements.append(f"{name}=={version}" if version == current[name] else f"{name}<={version}")
    arguments = ["compile", "-", "--no-header", "--no-annotate", "--exclude-newer", format_timestamp(moment)]
    try:
        with NamedTemporaryFile("w", prefix="envdoctor-", suffix=".txt") as excluded:
            print(*sorted(own), sep="\n", file=excluded, flush=True)
            arguments += ["--excludes", excluded.name]
            listing = read_listing(run_uv_pip(arguments, requirements, _minor_version(side), settings))
    except (Uninstallable, BuildFailed):
        return versions
    return {package.name: package.version for package in listing.packages if package.version}
