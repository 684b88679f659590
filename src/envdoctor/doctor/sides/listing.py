"""Read a listing or a lock file as a side, also from a git revision."""

import os
import re
import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.doctor.lock_files import TOOLS, find_lock_file, list_project_folders
from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.align import find_other_channels
from envdoctor.errors import EnvdoctorError, Uninstallable
from envdoctor.packages.conda.installer import CondaInstaller, host_target
from envdoctor.packages.listings.locks import allows_python
from envdoctor.packages.listings.model import ListedPackage, Listing, Target
from envdoctor.packages.listings.read import read_listing
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.privacy.redaction import clean_urls, register_url
from envdoctor.settings import Settings
from envdoctor.starter.project.metadata import read_sources
from envdoctor.util.fs import decode_text
from envdoctor.util.package_syntax import canonical_name, read_project_name
from envdoctor.util.text import join_limited, one_line

MAX_BYTES = 20 << 20
_FORMS = "Give the output of pip freeze, pip list or conda env export, a lock file, or a snapshot."
# Where conda-forge, Anaconda and conda-build build a package. pip freeze shows that in place of its version.
_CONDA_BUILD = re.compile(r"^file:.*(?:/(?:feedstock_root/build_artifacts|conda-bld|croot)/|_\d{10,}/work(?:/|$))")
# A revision has colons of its own only inside braces, as in HEAD@{2024-01-01 12:00}.
_REVISION = re.compile(r"git:((?:[^:{]|\{[^}]*\})+)(?::(.+))?")
_GIT_SECONDS = 120


class ListingFile(Struct, frozen=True):
    """The text of a listing. What it means can depend on the other side. A pipe has no `path`."""

    label: str
    text: str
    path: Path | None = None
    # It is from the user's own repository.
    is_own: bool = False

    @property
    def folder(self) -> Path:
        """Return where its relative paths start."""
        return self.path.parent if self.path else Path()

    def is_projects_lock(self) -> bool:
        """Return whether the project has this very lock now, so that its tool can change it."""
        lock = find_lock_file()
        return lock is not None and decode_text(lock.path.read_bytes()) == self.text

    def read(self, target: Target | None = None) -> Listing:
        """Return its packages for a target, or for all. The project is the one beside it, or in the current folder."""
        target = target or Target()
        for folder in (Path(), self.folder):
            with suppress(OSError, ValueError):
                target = replace(target, project=tomllib.loads(decode_text((folder / "pyproject.toml").read_bytes())))
        try:
            listing = read_listing(self.text, target)
        except EnvdoctorError as error:
            raise EnvdoctorError(f"Cannot read {self.label}. {error}") from None
        # conda's package, or the output of `python --version` above a listing.
        python = next((each.version for each in listing.packages if each.name == "python"), listing.python)
        has_root = listing.tool in ("poetry", "pdm") and _installs_root(listing.tool, target)
        root = [ListedPackage("pip", "", source=str(Path.cwd()), editable=True)] if has_root else []
        return replace(listing, packages=[*listing.packages, *root], python=python)


def read_listing_side(file: ListingFile, python: str | None, target: Target, settings: Settings) -> Reading:
    """Read a listing for one Python and one platform."""
    label, folder, listing = file.label, file.folder, file.read(target)
    _check_is_exact(label, listing)
    side = Side(label, "listing", python, is_own=file.is_own)
    if python and not allows_python(listing.requires_python, python):
        side.notes.append(f"{label} is locked for Python {listing.requires_python}, and is tried with {python}.")
    versions: dict[str, dict[str, str]] = {"pip": {}, "conda": {}}
    for package in _solve_series(listing, side, settings):
        source = None if _is_condas(package) else _locate(package, folder)
        if package.editable and source:
            side.editable[package.name or _name_project(source)] = source
            continue
        version = package.version or source or ""
        earlier = versions[package.kind].setdefault(package.name, version)
        if earlier != version:
            raise EnvdoctorError(
                f"{label} has {package.name} as both {earlier} and {version}, and does not say which is installed. "
                "Give the output of pip freeze instead."
            )
        if source:
            side.urls[package.name] = source
        if package.build:
            side.conda_builds[package.name] = package.build
    is_conda = bool(versions["conda"])
    for by_name in (*versions.values(), side.conda_builds):
        by_name.pop("python", None)
    # conda's explicit list leaves out what pip installed.
    pip = None if "@EXPLICIT" in file.text else versions["pip"]
    hides_installers = not (listing.tool or listing.hides_sources or is_conda or "pip" in versions["pip"])
    side = replace(side, pip=pip, conda=versions["conda"] if is_conda else None, hides_installers=hides_installers)
    # PDM's lock leaves its indexes to pyproject.toml.
    indexes = _list_indexes(listing, read_sources(folder).list_indexes("") if listing.tool == "pdm" else (), folder)
    return Reading(side, indexes=indexes, channels=_find_channels(listing, side), hides_sources=listing.hides_sources)


def _installs_root(tool: str | None, target: Target) -> bool:
    """Return whether a tool installs the project of this folder, which is not in its lock."""
    if tool == "pdm":
        is_package = target.read_setting("tool", "pdm", "distribution") is not False
    else:
        is_package = target.read_setting("tool", "poetry", "package-mode") is not False
    name = read_project_name(Path.cwd())
    # Poetry goes on without a project whose code it does not find.
    has_code = name and any(Path(place, name.replace("-", "_")).exists() for place in (".", "src"))
    return is_package and bool(has_code or (name and target.read_setting("tool", "poetry", "packages")))


def _is_condas(package: ListedPackage) -> bool:
    source = package.source or ""
    return bool(_CONDA_BUILD.search(source)) and not (package.editable or Path(urlsplit(source).path).exists())


def _check_is_exact(label: str, listing: Listing) -> None:
    if listing.unpinned:
        line = clean_urls(listing.unpinned[0])[:200]
        raise EnvdoctorError(f'{label} does not say which version is installed for "{line}". {_FORMS}')
    if not listing.packages:
        raise EnvdoctorError(f"{label} lists no packages. {_FORMS}")
    if hidden := [package.name for package in listing.packages if _is_condas(package) and not package.version]:
        raise EnvdoctorError(
            f"{label} has no version for {join_limited(hidden, 3)}, since pip freeze hides those of conda's packages. "
            "Give the output of conda env export, or of pip list --format=freeze."
        )


def _solve_series(listing: Listing, side: Side, settings: Settings) -> list[ListedPackage]:
    """Return the packages that conda would install for an environment.yml. A list that it cannot solve is exact."""
    conda = {each.name: each for each in listing.packages if each.kind == "conda" and each.name != "python"}
    if not any(each.is_series for each in conda.values()):
        return listing.packages
    specs = [f"{name} {pin.version}.*" if pin.is_series else f"{name} =={pin.version}" for name, pin in conda.items()]
    try:
        solved = CondaInstaller(settings, ResolutionCache(settings)).solve(host_target(), specs, python=side.python)
    except Uninstallable:
        return listing.packages
    moved = [each for each in solved if each.name in conda and each.version != conda[each.name].version]
    if moved:
        names = join_limited([f"{each.name} {each.version}" for each in moved], 8)
        side.notes.append(f"{side.label} allows several releases. As conda would today, trials use {names}.")
    others = [each for each in listing.packages if each.kind != "conda"]
    return [*(ListedPackage("conda", each.name, each.version) for each in solved), *others]


def _find_channels(listing: Listing, side: Side) -> dict[str, str]:
    """Return the channel of each conda package that is known not to be conda-forge's."""
    others = list(find_other_channels(dict(zip(listing.channels, listing.channels, strict=True))).values())
    if others and len(others) < len(listing.channels):
        side.notes.append(f"{side.label} may have packages from {join_limited(others, 3)}. Trials use conda-forge's.")
    default = others[0] if others and len(others) == len(listing.channels) else ""
    conda = [each for each in listing.packages if each.kind == "conda"]
    return find_other_channels({each.name: "".join(each.indexes) or default for each in conda})


def _list_indexes(listing: Listing, default: tuple[str, ...], folder: Path) -> dict[str, tuple[str, ...]]:
    """Return the URLs of the indexes that a listing allows for each pip package."""

    def locate(index: str) -> str:
        return index if "://" in index else (folder / index).resolve().as_uri()

    return {each.name: tuple(map(locate, each.indexes or default)) for each in listing.packages if each.kind == "pip"}


def _name_project(source: str) -> str:
    return read_project_name(Path(source)) or canonical_name(Path(source).name)


def _locate(package: ListedPackage, folder: Path) -> str | None:
    if not package.source:
        return None
    if package.source.startswith("file:"):
        return str((folder / unquote(urlsplit(package.source).path)).resolve())
    if "://" in package.source:
        return register_url(package.source)
    return str((folder / re.sub(r"\[.*\]$", "", package.source)).resolve())


def read_revision(label: str) -> ListingFile:
    """Return the file, with the place that it has in the working tree."""
    parts = _REVISION.fullmatch(label)
    if not parts:
        raise EnvdoctorError(f'"{label}" names no revision. Write git:HEAD, git:main~1 or git:HEAD:uv.lock.')
    revision, given = parts.groups()
    top = _run_git("rev-parse", "--show-toplevel")
    if top.returncode:
        raise EnvdoctorError(f"{label} needs a git repository: {one_line(decode_text(top.stderr))}")
    commit = decode_text(_run_git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").stdout).strip()
    if not commit:
        raise EnvdoctorError(f'This repository has no revision "{revision}". In a shallow clone, fetch it first.')
    paths = [folder / name for folder in list_project_folders() for name in TOOLS]
    # A project that has moved to another tool may still have the old tool's file.
    paths.sort(key=lambda path: (not TOOLS[path.name], not path.is_file()))
    for path in [Path(given).absolute(), Path(os.fsdecode(top.stdout).strip(), given)] if given else paths:
        name = f"{commit}:./{os.path.relpath(path)}"
        size = _run_git("cat-file", "-s", name).stdout
        if size and int(size) > MAX_BYTES:
            raise EnvdoctorError(f"{label} is over {MAX_BYTES >> 20} MB, so it is not a lock file.")
        if size:
            return ListingFile(label, decode_text(_run_git("cat-file", "blob", name).stdout), path, is_own=True)
    wanted = given or f"none of {join_limited(list(TOOLS), len(TOOLS))}. Name the file, as in {label}:PATH"
    raise EnvdoctorError(f"The revision {revision} has {'no ' * bool(given)}{wanted}.")


def _run_git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL, timeout=_GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvdoctorError(f"Cannot run git: {error}") from None
