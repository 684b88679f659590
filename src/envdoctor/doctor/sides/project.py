"""Read the user's project: its lock file at a git revision, and the environment that it runs in."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envdoctor.doctor.lock_files import TOOLS, LockFile, find_lock_file, list_project_folders
from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.environment import read_environment
from envdoctor.doctor.sides.listing import MAX_BYTES, ListingFile
from envdoctor.errors import EnvdoctorError
from envdoctor.util.fs import decode_text
from envdoctor.util.text import join_limited, one_line
from envdoctor.util.versions import extends_version, is_same_version

# A revision has colons of its own only inside braces, as in HEAD@{2024-01-01 12:00}.
_LABEL = re.compile(r"git:((?:[^:{]|\{[^}]*\})+)(?::(.+))?")
_SECONDS = 120


def find_project_environment(files: Sequence[ListingFile], command: str) -> Reading | None:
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


def move_into(environment: Side, good: Side, bad: Side) -> tuple[Side, Side]:
    """Return two locks' sides as edits to an environment. Both keep what it has, and neither lock lists."""
    kept = {}
    python = environment.python
    for kind in ("pip", "conda"):
        locked = {*(good.pip or ()), *(bad.pip or ()), *(good.conda or ()), *(bad.conda or ())}
        kept[kind] = {name: each for name, each in (getattr(environment, kind) or {}).items() if name not in locked}
    own, wanted = ((each.pip or {}) | (each.conda or {}) for each in (environment, bad))
    if any(not is_same_version(own[name], wanted[name]) for name in own.keys() & wanted.keys()):
        bad.notes.append(f"Your environment has other versions than {bad.label}. Trials used those of {bad.label}.")
    good, bad = (
        replace(
            side,
            pip=kept["pip"] | (side.pip or {}),
            conda=kept["conda"] | (side.conda or {}) or None,
            editable=environment.editable,
            python=python if python and extends_version(python, side.python or python) else side.python,
        )
        for side in (good, bad)
    )
    return good, replace(bad, source="lock", interpreter=environment.interpreter)


def _name_folder(path: str) -> str:
    return os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path


def read_revision(label: str) -> ListingFile:
    """Return the file, with the place that it has in the working tree."""
    parts = _LABEL.fullmatch(label)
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
        return subprocess.run(["git", *arguments], capture_output=True, stdin=subprocess.DEVNULL, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EnvdoctorError(f"Cannot run git: {error}") from None
