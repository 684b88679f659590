"""Make the good side from a date: the bad side's packages, each as it stood on that day."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import datetime
from tempfile import NamedTemporaryFile

from msgspec.structs import replace

from envdoctor.doctor.model import Side
from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.errors import BuildFailed, EnvdoctorError, Uninstallable
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.conda.installer import CondaInstaller, host_target
from envdoctor.packages.listings.read import read_listing
from envdoctor.packages.pip.index import Release, list_dated_releases
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.settings import Settings
from envdoctor.util.clock import format_timestamp, now
from envdoctor.util.text import join_limited
from envdoctor.util.versions import is_same_version, minor_version, parse_timestamp, sort_key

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
    python, indexes = _minor_version(side), read_indexes()
    names = [name for name in current if name not in side.urls | side.unavailable]
    own = {name: indexes.only(index) for name, index in side.indexes.items()}
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        releases = list(pool.map(lambda name: list_dated_releases(own.get(name, indexes), name, python), names))
    dated = {name: [each for each in found if each.day] for name, found in zip(names, releases, strict=True)}
    chosen = {name: each for name in names if (each := _choose_release(dated[name], current[name], moment))}
    if undated := [name for name in names if not dated[name]]:
        side.notes.append(f"The index has no upload dates for {', '.join(undated)}, so the date does not change them.")
    late = {name: each for name, each in chosen.items() if each.day and each.day > moment}
    if late:
        side.notes.append(
            f"Some releases of {side.label} have no wheel for Python {python}, so the first later ones "
            f"that do are used: {join_limited([f'{name} {each.version}' for name, each in late.items()], 8)}. "
            "--good-python tries an older Python."
        )
    versions = {name: each.version for name, each in chosen.items()}
    kept = {name: version for name, version in current.items() if name in undated or name not in names}
    # The resolver would not find a build such as 2.1.0+cpu, or a release from after the date.
    kept |= {name: version for name, version in versions.items() if name in own or name in late or "+" in version}
    if not side.conda:  # conda's packages may be what pip's need
        public = {name: version for name, version in versions.items() if name not in kept}
        versions = _resolve(public, current, moment, side, {*kept, *own, *side.editable}, settings)
    return replace(side, pip=versions | kept)


def _minor_version(side: Side) -> str:
    return minor_version(side.python or DEFAULT_PYTHON)


def _choose_release(releases: list[Release], current: str, moment: datetime) -> Release | None:
    """Return the latest release of that time that is not after the current one, or None if there was none yet.

    As with uv's --exclude-newer, a pre-release counts only if there is no other, and a yanked one only if it is pinned.
    """
    limit = sort_key(current, "version")
    public = current.partition("+")[0]
    for each in releases:
        if any(is_same_version(each.version, version) for version in (current, public)) and _is_before(each, moment):
            return replace(each, version=current)
    older = [each for each in releases if limit and (sort_key(each.version, "version") or limit) <= limit]
    older = [each for each in older if each.is_allowed and not each.is_yanked]
    of_then = [each for each in older if _is_before(each, moment)]
    of_then = [each for each in of_then if not each.is_prerelease] or of_then
    if not of_then or of_then[-1].is_usable or not of_then[-1].has_wheels:
        return of_then[-1] if of_then else None
    # It is compiled, and older than this Python. A build would take long, and most likely fail.
    later = older[older.index(of_then[-1]) :]
    return next((each for each in later if each.is_usable and not each.is_prerelease), of_then[-1])


def _is_before(release: Release, moment: datetime) -> bool:
    return release.day is not None and release.day <= moment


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
