"""Copy the current folder, and local projects, for trials that cannot run in place."""

import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.git_history import hash_history
from envdoctor.matrix.local_files import hash_path, walk_files
from envdoctor.matrix.recipe import FileRef, LocalPackage
from envdoctor.packages.file_cache import FileCache
from envdoctor.util.text import escape_bytes, is_utf8

MAX_FILES = 20_000
MAX_BYTES = 200 << 20
_MAX_STAMPED = 5_000


def list_files(folder: Path) -> list[Path]:
    """Return what a copy of the folder holds. Refuse a huge folder as soon as it is seen to be one."""
    paths = []
    size = 0
    for path in walk_files(folder):
        paths.append(path)
        size += path.stat().st_size if path.is_file() else 0
        if len(paths) > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_BYTES >> 20} MB" if size > MAX_BYTES else f"{MAX_FILES:,} files"
            raise EnvdoctorError(
                f"{folder} is too large to copy for each trial: it has over {limit} "
                f"(reached in {path.relative_to(folder).parts[0]}). "
                "Run this in a folder that has only what the command needs. "
                "A folder with a file named CACHEDIR.TAG is not copied."
            )
    return paths


def copy_current_folder(target: Path) -> Path:
    """Copy the current folder to `target`, and return that."""
    target.mkdir()
    for path in list_files(Path.cwd()):
        copy = target / path.relative_to(Path.cwd())
        if copy.parent == target and not is_utf8(path.name):  # a recipe is stored as UTF-8
            raise EnvdoctorError(f'"{escape_bytes(path.name)}" is not UTF-8. Rename it, or move it to a subfolder.')
        if path.is_dir():
            copy.mkdir()
        else:
            shutil.copy2(path, copy)
    return target


def add_files(copy: Path, cache: FileCache) -> dict[str, FileRef]:
    """Return what is in a copy as a recipe's files."""
    files = {path.name: FileRef(path.name, hash_path(path)) for path in sorted(copy.iterdir())}
    cache.add_local(copy, files.values())
    return files


def take_fingerprint() -> list[int]:
    """Return numbers that change when a file of the current folder does. Of a huge folder, only a part is read."""
    times = []
    with suppress(OSError):
        for path in islice(walk_files(Path.cwd()), _MAX_STAMPED):
            times += [] if path.is_dir() else [path.stat().st_mtime_ns]
    return times


def copy_package(path: Path, cache: FileCache) -> LocalPackage:
    """Copy a wheel or a project, so that building it changes nothing of the user's."""
    if path.is_dir():
        list_files(path)
    file = FileRef(path.name, hash_path(path))
    digest = hash_history(path) if path.is_dir() else None
    history = FileRef(path.name, digest, is_history=True) if digest else None
    cache.add_local(path.parent, filter(None, [file, history]))
    return LocalPackage(path.name, file, history=history)
