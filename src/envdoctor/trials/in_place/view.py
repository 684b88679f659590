"""How one trial sees this machine."""

import os
import shutil
from collections.abc import Iterable, Iterator

from msgspec import Struct

# By path: the file to show there, or None to hide the file or folder.
FileEdits = dict[str, str | None]


class View(Struct, frozen=True):
    """All its paths are absolute, with no link among their folders."""

    variables: dict[str, str]
    # The folders of the environment.
    environment: tuple[str, ...]
    files: FileEdits = {}
    # More files, which the trial can do without where there are no overlays.
    optional_files: FileEdits = {}
    # Paths at which the trial finds another folder.
    aliases: dict[str, str] = {}


def is_inside(path: str, folders: Iterable[str]) -> bool:
    """Return whether a path is one of the folders, or is under one."""
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def resolve_folder(path: str) -> str:
    """Return a path with no link among its folders. It may be a link itself."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def list_parents(path: str) -> Iterator[str]:
    """Yield the folders above a path, the nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def tidy_edits(files: FileEdits, root: str = "") -> FileEdits:
    """Return edits that also hide the folders left empty, which Python would import, and nothing inside a hidden one.

    `root` is where the file system that they apply to is on this machine.
    """
    filled = {parent for path, source in files.items() if source for parent in list_parents(path)}
    hidden = [path for path, source in files.items() if not source]
    for path in hidden:
        if path in filled and os.path.isdir(root + path):
            hidden += [f"{path}/{name}" for name in os.listdir(root + path) if not files.get(f"{path}/{name}")]
    gone = {path for path in hidden if path not in filled and os.path.lexists(root + path)}
    # An image's files are only partly here, so only a package's folder can be known to be empty.
    parents = {parent for path in gone for parent in list_parents(path) if not root or "-packages/" in parent}
    for folder in sorted(parents - filled, key=len, reverse=True):
        if not folder.endswith("-packages") and all(
            name == "__pycache__" or f"{folder}/{name}" in gone for name in os.listdir(root + folder)
        ):
            gone.add(folder)
    outermost = [path for path in gone if gone.isdisjoint(list_parents(path))]
    return dict.fromkeys(outermost) | {path: source for path, source in files.items() if source}


def link_or_copy(source: str, target: str) -> None:
    """Give a file another name, or copy it where that cannot be done."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)
