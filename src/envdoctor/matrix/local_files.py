"""List and hash the local files and folders that a recipe names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, file_sha256
from envdoctor.util.own_files import SITE_FILES, SITE_MARKER
from envdoctor.util.text import escape_bytes

_GENERATED_FOLDER_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_REPORT_FILES = {*SITE_FILES, SITE_MARKER, ".site.lock", ".nojekyll", "issue.md", "matrix.yaml"}
# setuptools would reuse the objects under build/, whichever compiler made them.
_IGNORED = re.compile(
    r"(^|/)(__pycache__|\.git|\.tox|\.nox|\.envdoctor|[^/]*\.egg-info)$|^build/(lib|temp|bdist)([.][^/]*)?$"
)


def walk_files(root: Path) -> Iterator[Path]:
    """Yield the files and folders under `root`, parents first. Skip caches, virtual environments and reports."""
    yield from _walk(root, root, frozenset({root.resolve()}))


def list_file_names(root: Path) -> list[str]:
    """Return the relative path of each file that `walk_files` yields."""
    return [path.relative_to(root).as_posix() for path in walk_files(root) if path.is_file()]


def _walk(folder: Path, root: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    for path in _list_own_entries(folder):
        if _IGNORED.search(path.relative_to(root).as_posix()):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not _is_generated(path):
            real_path = path.resolve()
            if real_path not in ancestors:  # a link to an ancestor would never end
                yield path
                yield from _walk(path, root, ancestors | {real_path})


def _list_own_entries(folder: Path) -> list[Path]:
    """Return what is in a folder. In one that holds a report, return only what the user has put there."""
    paths = sorted(folder.iterdir())
    if not (folder / SITE_MARKER).exists():
        return paths
    return [
        path
        for path in paths
        if not (path.name in _REPORT_FILES or path.name.startswith(PARTIAL_PREFIX))
        and not any((path / name).exists() for name in (".lock", "results.json"))
    ]


def _is_generated(folder: Path) -> bool:
    if (folder / SITE_MARKER).exists():
        return all(path.is_dir() and _is_generated(path) for path in _list_own_entries(folder))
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
