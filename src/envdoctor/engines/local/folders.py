"""Cached folders. Each is built in place under a lock, and is complete only when it has its marker file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from envdoctor.engines.cache_usage import record_use
from envdoctor.errors import SetupError
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import atomic_write, remove

MARKER = ".complete"


def get_or_build(cache: Path, key: str, build: Callable[[Path], None]) -> Path:
    """Return the folder for `key`. Call `build` to fill it, unless it is already complete."""
    folder = cache / "environments" / key
    if not (folder / MARKER).exists():
        with lock_path(folder):
            if not (folder / MARKER).exists():
                remove(folder)
                folder.mkdir()
                try:
                    build(folder)
                except BaseException:
                    remove(folder)
                    raise
                atomic_write(folder / MARKER, b"")
    record_use(cache, key)
    return folder


@contextmanager
def rebuild_if_modified(folder: Path, rebuild: Callable[[], object]) -> Iterator[None]:
    """Use a folder exclusively, and have it rebuilt before its next use if it changes.

    The marker is removed during the use, so the folder is also rebuilt if envdoctor is killed.
    """
    with lock_path(folder.with_suffix(".turn")):
        if not (folder / MARKER).exists():
            rebuild()
        with lock_path(folder):
            if not (folder / MARKER).exists():
                raise SetupError("a repro changed its environment, and the same one cannot be built again")
            (folder / MARKER).unlink()
            before = _fingerprint(folder)
            yield
            if _fingerprint(folder) == before:
                (folder / MARKER).touch()


def _fingerprint(folder: Path) -> int:
    """Return a number that changes when anything under the folder is written, added or removed."""
    entries = set()
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            path = Path(parent, name)
            entries.add((path, path.lstat().st_ctime_ns))
    return hash(frozenset(entries))
