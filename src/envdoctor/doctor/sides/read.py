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

from envdoctor.doctor.lock_files import LockFile, find_lock_file
from envdoctor.doctor.model import Question, Reading, Side
from envdoctor.doctor.sides.align import align_sides, move_into
from envdoctor.doctor.sides.environment import read_environment, read_here, read_image, read_shell
from envdoctor.doctor.sides.listing import MAX_BYTES, ListingFile, read_listing_side, read_revision
from envdoctor.doctor.sides.snapshot import is_snapshot, read_snapshot
from envdoctor.engines.choose import EngineName, connect_to_docker
from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.matrix.recipe import DEFAULT_PYTHON
from envdoctor.packages.ecosystem import linux_markers, python_markers
from envdoctor.packages.listings.locks import allows_python
from envdoctor.packages.listings.model import Target
from envdoctor.packages.pip.settings import adopt_project_indexes
from envdoctor.privacy.variables import split_variables
from envdoctor.settings import Settings
from envdoctor.util.fs import decode_text
from envdoctor.util.text import escape_bytes, is_utf8

log = logging.getLogger(__name__)

# A listing's meaning can depend on the other side, so it is only text at first.
Source = Reading | ListingFile
_DATE = re.compile(r"\d{4}-\d\d?-\d\d?(?:T.*)?|\d\d?[./-]\d\d?[./-]\d{2,4}")
_PYTHON_PROGRAM = re.compile(r"(?:python|pypy)[\d.]*t?")
_KINDS = "an environment's folder or Python, a listing or lock file, a snapshot, here, git:REV, image:NAME or a date"
_OTHER_PYTHONS = ("3.13", "3.14", "3.11", "3.10", "3.9", "3.8", "3.15", "3.7", "3.6")


def read_sides(question: Question, settings: Settings, engine: EngineName = "auto") -> tuple[Side, Side]:
    """Return the good and the bad side, which differ only in what both of them describe."""
    _check_question(question)
    good, bad = _read_named(question, settings, engine)
    if question.good is None:
        if not bad.is_real:
            raise EnvdoctorError(
                f"{bad.label} cannot be inspected. With no --good, --bad is an environment or an image."
            )
        variables = split_variables(read_shell())[0] if bad.env is None else bad.env
        bad = replace(bad, env=variables | question.bad_env, added_env=list(question.bad_env))
        # This good side only says where packages come from.
        return Side("none", "search", urls=bad.urls, indexes=bad.indexes, unavailable=bad.unavailable), bad
    if not (question.good_env or question.bad_env):
        return good, bad
    # A side that says nothing about variables has those of the other.
    good_env = (bad.env or {}) if good.env is None else good.env
    bad_env = (good.env or {}) if bad.env is None else bad.env
    return (
        replace(good, env=good_env | question.good_env, added_env=list(question.good_env)),
        replace(bad, env=bad_env | question.bad_env, added_env=list(question.bad_env)),
    )


def _check_question(question: Question) -> None:
    for text in (question.command, *question.good_env.values(), *question.bad_env.values()):
        if not is_utf8(text):  # a recipe is stored as UTF-8
            raise EnvdoctorError(f'"{escape_bytes(text)}" is not UTF-8. Put it in a script.')
    if question.good is None and (question.good_env or question.good_python or question.measure):
        raise EnvdoctorError("--good-env, --good-python and --measure need a good side. Add --good.")
    if question.good is not None and question.known:
        raise EnvdoctorError("--known is for a search with no good side. Leave out --good.")
    for python in (question.good_python, question.bad_python):
        if python and not re.fullmatch(r"\d\.\d+(\.\d+)?", python):
            raise EnvdoctorError(f'"{python}" is not a version of Python. Write one such as 3.12 or 3.12.4.')
    if _is_date(question.bad):
        raise EnvdoctorError("Only --good can be a date. It is then made from the packages of --bad.")
    if question.good == question.bad == "-":
        raise EnvdoctorError("Only one side can be read from standard input.")


def _read_named(question: Question, settings: Settings, engine: EngineName) -> tuple[Side, Side]:
    good, bad, good_python, bad_python = question.good, question.bad, question.good_python, question.bad_python
    if good is None or _is_date(good):
        from envdoctor.doctor.sides.date import read_date

        source = _open_side(bad, settings)
        source = replace(source, hidden=[]) if isinstance(source, Reading) else source
        _, side = _read_pair([source, source], [bad_python, bad_python], None, settings, engine, good_python)
        return read_date(good, side, good_python, settings) if good else side, side
    first = _open_side(good, settings)
    second = _open_working_tree(first, bad, settings, question.command)
    files = [each for each in (first, second) if isinstance(each, ListingFile)]
    if (lock := find_lock_file()) and any(file.is_own or file.is_projects_lock() for file in files):
        adopt_project_indexes(lock.path.parent)
    environment = _find_project_environment(files, question.command) if files[1:] and engine != "docker" else None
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
    environment = _find_project_environment([good], command)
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


def _find_project_environment(files: Sequence[ListingFile], command: str) -> Reading | None:
    """Return the environment that the project runs in: the active one if it fits the locks, or else its tool's."""
    lock = find_lock_file() or LockFile(Path.cwd() / "requirements.txt")
    listings = [file.read() for file in files]
    if not any(file.is_own for file in files) and any(not each.tool or each.tool != lock.tool for each in listings):
        return None
    locked = {package.name for listing in listings for package in listing.packages}
    active = read_environment("here", None)
    installed = {*(active.side.pip or ()), *(active.side.conda or ())} - {"pip", "setuptools", "wheel"}
    prefixes = lock.list_environments(os.environ)
    # A large environment, such as conda's base, can have most of a small lock by chance.
    enough = len(installed) if prefixes and lock.tool else min(len(installed), len(locked))
    if active.side.interpreter and len(installed & locked) > enough / 2:
        return active
    # Of pixi's several, take the one that the command names, or that has its program.
    words = command.split()
    prefixes.sort(key=lambda each: (Path(each).name not in words, not Path(each, "bin", *words[:1]).exists()))
    return read_environment(_name_folder(prefixes[0]), prefixes[0]) if prefixes else None


def _name_folder(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path
