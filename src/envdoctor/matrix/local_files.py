"""List and hash the local files and folders that a recipe names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envdoctor.util.fs import content_hash, file_sha256
from envdoctor.util.text import escape_bytes

SITE_MARKER = ".envdoctor-site"
_GENERATED_FOLDER_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", SITE_MARKER)
# setuptools would reuse the objects under build/, whichever compiler made them.
_IGNORED = re.compile(r"(^|/)(__pycache__|\.git|\.tox|\.nox|[^/]*\.egg-info)$|^build/(lib|temp|bdist)([.][^/]*)?$")


def walk_files(root: Path) -> Iterator[Path]:
    """Yield the files and folders under `root`, parents first. Skip caches, virtual environments and reports."""
    yield from _walk(root, root, frozenset({root.resolve()}))


def _walk(folder: Path, root: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _IGNORED.search(path.relative_to(root).as_posix()):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not _is_generated(path):
            real_path = path.resolve()
            if real_path not in ancestors:  # a link to an ancestor would never end
                yield path
                yield from _walk(path, root, ancestors | {real_path})


def _is_generated(folder: Path) -> bool:
    return any((folder / marker).exists() for marker in _GENERATED_FOLDER_MARKERS)


def hash_path(path: Path) -> str:
    """Return a hash of a file's content and executable bit, or of the names and hashes of all that is in a folder."""
    if path.is_file():
        return content_hash(file_sha256(path), os.access(path, os.X_OK))
    return content_hash(
        [
            (escape_bytes(str(entry.relative_to(path))), entry.is_file() and hash_path(entry))
            for entry in walk_files(path)
        ]
    )
