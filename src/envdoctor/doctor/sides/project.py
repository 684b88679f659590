"""Use the project's own environment for two lock files, so that only what differs from it is installed."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envdoctor.doctor.lock_files import LockFile, find_lock_file
from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.environment import read_environment
from envdoctor.doctor.sides.listing import ListingFile
from envdoctor.util.versions import extends_version, is_same_version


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
