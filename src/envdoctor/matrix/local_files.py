"""What belongs to a local file or folder that a recipe names, and the digest of that content."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envdoctor.util.fs import content_hash, file_sha256

SITE_MARKER = ".envdoctor-site"
_MARKS_OF_GENERATED_FOLDERS = ("pyvenv.cfg", "CACHEDIR.TAG", SITE_MARKER)
# setuptools would reuse the objects under build/, whichever compiler made them.
_LEFTOVERS = re.compile(r"(^|/)(__pycache__|\.git|\.tox|\.nox|[^/]*\.egg-info)$|^build/(lib|temp|bdist)([.][^/]*)?$")


def walk_files(root: Path) -> Iterator[Path]:
    """The files and folders under `root`, parents first, without caches, virtual environments and reports."""
    yield from _entries(root, root, frozenset({root.resolve()}))


def _entries(folder: Path, root: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _LEFTOVERS.search(path.relative_to(root).as_posix()):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not _generated(path) and (real := path.resolve()) not in ancestors:
            yield path
            yield from _entries(path, root, ancestors | {real})


def _generated(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in _MARKS_OF_GENERATED_FOLDERS)


def hash_path(path: Path) -> str:
    if path.is_file():
        return content_hash(file_sha256(path), os.access(path, os.X_OK))
    return content_hash(
        [(str(entry.relative_to(path)), entry.is_file() and hash_path(entry)) for entry in walk_files(path)]
    )
