"""Copy the current folder, and local projects, for the trials to run in."""

import shutil
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.local_files import hash_path, walk_files
from envdoctor.matrix.recipe import FileRef, LocalPackage
from envdoctor.packages.file_cache import FileCache

MAX_FILES = 20_000
MAX_BYTES = 200 << 20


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


def copy_folder(folder: Path, paths: list[Path], target: Path, cache: FileCache) -> dict[str, FileRef]:
    """Copy the paths of a folder to `target`, and return them as a recipe's files."""
    target.mkdir()
    for path in paths:
        copy = target / path.relative_to(folder)
        if path.is_dir():
            copy.mkdir()
        else:
            shutil.copy2(path, copy)
    files = {path.name: FileRef(path.name, hash_path(path)) for path in sorted(target.iterdir())}
    cache.add_local(target, files.values())
    return files


def copy_package(path: Path, cache: FileCache) -> LocalPackage:
    """Copy a wheel or a project, so that building it changes nothing of the user's."""
    if path.is_dir():
        list_files(path)
    file = FileRef(path.name, hash_path(path))
    cache.add_local(path.parent, [file])
    return LocalPackage(path.name, file)
