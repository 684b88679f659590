"""Read the two sides that the user named. What a side is follows from its name and its content."""

import logging
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from shutil import which

from msgspec.structs import replace

from envdoctor.doctor.lock_files import find_lock_file
from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.align import align_sides
from envdoctor.doctor.sides.environment import read_environment, read_here, read_image
from envdoctor.doctor.sides.listing import MAX_BYTES, ListingFile, read_listing_side
from envdoctor.doctor.sides.project import find_project_environment, move_into, read_revision
from envdoctor.doctor.sides.snapshot import is_snapshot, read_snapshot
from envdoctor.engines.choose import EngineName, connect_to_docker
from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.listings.model import Target
from envdoctor.packages.listings.poetry_lock import allows_python
from envdoctor.packages.pip.settings import adopt_project_indexes
from envdoctor.settings import Settings
from envdoctor.util.fs import decode_text
from envdoctor.util.requirements import linux_markers, python_markers

log = logging.getLogger(__name__)

# A listing's meaning can depend on the other side, so it is only text at first.
Source = Reading | ListingFile
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?(?:T.*)?|\d\d?[./-]\d\d?[./-]\d{2,4}")
_PYTHON_PROGRAM = re.compile(r"(?:python|pypy)[\d.]*t?")
_KINDS = "an environment's folder or Python, a listing or lock file, a snapshot, here, git:REV, image:NAME or a date"
_OTHER_PYTHONS = ("3.13", "3.14", "3.11", "3.10", "3.9", "3.8", "3.15", "3.7", "3.6")


def read_sides(
    good: str | None,
    bad: str,
    *,
    good_python: str | None = None,
    bad_python: str | None = None,
    settings: Settings,
    engine: EngineName = "auto",
    command: str = "",
) -> tuple[Side, Side]:
    """Read both sides, so that they differ only in what both of them describe. No good side is the bad one again."""
    for python in (good_python, bad_python):
        if python and not re.fullmatch(r"\d\.\d+(\.\d+)?", python):
            raise EnvdoctorError(f'"{python}" is not a version of Python. Write one such as 3.12 or 3.12.4.')
    if _is_date(bad):
        raise EnvdoctorError("Only --good can be a date. It is then made from the packages of --bad.")
    if good == bad == "-":
        raise EnvdoctorError("Only one side can be read from standard input.")
    if good is None or _is_date(good):
        from envdoctor.doctor.sides.date import read_date

        source = _open_side(bad, settings)
        source = replace(source, hidden=[]) if isinstance(source, Reading) else source
        _, side = _read_pair([source, source], [bad_python, bad_python], None, settings, engine, good_python)
        return read_date(good, side, good_python, settings) if good else side, side
    first = _open_side(good, settings)
    second = _open_working_tree(first, bad, settings, command)
    files = [each for each in (first, second) if isinstance(each, ListingFile)]
    if (lock := find_lock_file()) and any(file.is_own or file.is_projects_lock() for file in files):
        adopt_project_indexes(lock.path.parent)
    environment = find_project_environment(files, command) if len(files) == 2 and engine != "docker" else None
    return _read_pair([first, second], [good_python, bad_python], environment, settings, engine)


def _read_pair(
    sources: Sequence[Source],
    given: Sequence[str | None],
    environment: Reading | None,
    settings: Settings,
    engine: EngineName,
    default_python: str | None = None,
) -> tuple[Side, Side]:
    """Read two sides for the Python, the platform and the environment that their trials will have."""
    real = [each for each in (*sources, environment) if isinstance(each, Reading) and each.side.is_real]
    platform = linux_markers(None) if _runs_in_docker(real, engine) else {}
    target = _describe_target(real[0]) if real else Target()
    outlines = {
        each: each.read(replace(target, markers=python_markers(DEFAULT_PYTHON) | platform))
        for each in sources
        if isinstance(each, ListingFile)
    }
    own = []
    for source, python, end in zip(sources, given, ("good", "bad"), strict=True):
        if isinstance(source, ListingFile):
            own.append(python or outlines[source].python)
        else:
            own.append(_check_python(source.side, python, end))
    ranges = [listing.requires_python for listing in outlines.values()]
    default = default_python or _choose_python(ranges, environment.side.python if environment else None)

    def read(source: Source, python: str | None) -> Reading:
        if isinstance(source, Reading):
            return source
        markers = python_markers(python or DEFAULT_PYTHON) | platform
        return read_listing_side(source, python, replace(target, markers=markers), settings)

    good, bad = align_sides(*map(read, sources, [own[0] or own[1] or default, own[1] or own[0] or default]))
    for side, python in ((good, own[0]), (bad, own[1])):
        side.platform = platform
        if python and allows_python(">=3.12", python):
            side.hides_installers = False  # from then on, pip freeze shows setuptools
    bad.is_projects_lock = isinstance(sources[1], ListingFile) and sources[1].is_projects_lock()
    bad.must_install = bool(environment and bad.is_projects_lock)
    if environment:
        log.info("Trials start from the environment of %s.", environment.side.interpreter)
        return move_into(environment.side, good, bad)
    return good, bad


def _is_date(label: str) -> bool:
    return bool(_DATE.fullmatch(label)) and not Path(label).exists()


def _open_working_tree(good: Source, bad: str, settings: Settings, command: str) -> Source:
    """Open the bad side. Against a revision, `here` is the project: its lock if that has changed, synced or not."""
    if not (bad == "here" and isinstance(good, ListingFile) and good.is_own and good.path):
        return _open_side(bad, settings)
    path = good.path if good.path.is_file() or not (lock := find_lock_file()) else lock.path
    now = _open_side(os.path.relpath(path), settings) if path.is_file() else None
    if isinstance(now, ListingFile) and set(now.read().packages) != set(good.read().packages):
        return replace(now, is_own=True)
    environment = find_project_environment([good], command)
    return environment if environment and environment.side.label != "here" else read_here()


def _open_side(label: str, settings: Settings) -> Source:
    if label == "here":
        return read_here()
    if label.startswith("image:"):
        return read_image(label, settings)
    if label.startswith("git:"):
        return read_revision(label)
    path = Path(label).expanduser()
    if label and path.is_dir():
        return read_environment(label, str(path))
    if _PYTHON_PROGRAM.fullmatch(path.name) and which(str(path)):
        return read_environment(label, str(path))
    if label != "-" and not (label and path.exists()):
        advice = f"For an image, write image:{label}." if ":" in label else f"A side is {_KINDS}."
        raise EnvdoctorError(f'There is no "{label}". {advice}')
    text = _read_text(label, path)
    if is_snapshot(text):
        return read_snapshot(label, text)
    return ListingFile(label, text, path if path.is_file() and not label.startswith("/dev/") else None)


def _read_text(label: str, path: Path) -> str:
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if label == "-" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {label}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise EnvdoctorError(f"{label} is over {MAX_BYTES >> 20} MB, so it is not a listing or a snapshot.")
    return decode_text(data)


def _runs_in_docker(real: Sequence[Reading], engine: EngineName) -> bool:
    """Return whether listings are installed in a container. That matters only where this machine is no Linux."""
    if any(each.side.image for each in real) or engine == "docker" or sys.platform == "linux":
        return True
    with suppress(Unavailable):
        if engine == "auto" and not real:
            connect_to_docker().close()
            return True
    return False


def _describe_target(reading: Reading) -> Target:
    side = reading.side
    installed = reading.conda_as_pip | (side.pip or {}) | dict.fromkeys(side.editable, "")
    return Target(installed=installed, environment=Path(side.interpreter or "").parent.parent.name)


def _check_python(side: Side, given: str | None, end: str) -> str | None:
    if given and not f"{side.python}.".startswith(f"{given}."):
        has = f"Python {side.python}" if side.python else "no Python"
        raise EnvdoctorError(f"--{end}-python is for a listing or a date. {side.label} has {has}.")
    return side.python


def _choose_python(ranges: Sequence[str | None], installed: str | None) -> str | None:
    """Return a Python for listings that name none: the project's, or one that they allow. None is the default one."""
    pinned = []
    with suppress(OSError):
        pinned = re.findall(r"(?m)^[a-z@-]*(3\.\d+(?:\.\d+)?)", decode_text(Path(".python-version").read_bytes()))
    for python in (*filter(None, [installed]), *pinned, None, *_OTHER_PYTHONS):
        if all(allows_python(allowed, python or DEFAULT_PYTHON) for allowed in ranges):
            return python
    return installed
