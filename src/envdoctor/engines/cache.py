"""Lock the cache, build folders in it, and record when each entry was last used."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from envdoctor.errors import EnvdoctorError, SetupError
from envdoctor.util.fs import atomic_write, content_hash, file_lock, lock_path, remove

MARKER = ".complete"


@contextmanager
def lock_cache(cache: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Create the cache and lock it. Runs share the lock, and `clean` takes it exclusively."""
    try:
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "CACHEDIR.TAG").touch()
    except OSError as error:
        raise EnvdoctorError(f"Cannot use {cache} as the cache: {error.strerror}. Set ENVDOCTOR_CACHE.") from None
    busy = EnvdoctorError(f"A run is using {cache}. Clean when it has ended.") if exclusive else None
    with file_lock(cache / "in-use", shared=not exclusive, busy=busy):
        yield


def cache_id(cache: Path) -> str:
    """Return a short id of this cache on this machine."""
    return content_hash(socket.gethostname(), str(cache))[:12]


def record_use(cache: Path, key: str) -> None:
    """Record that a cache entry was used just now."""
    (cache / "used").mkdir(exist_ok=True)
    (cache / "used" / key).touch()


def read_last_use(cache: Path, key: str, created: float) -> float:
    """Return when a cache entry was last used, or else when it was created."""
    record = cache / "used" / key
    if record.exists():
        return max(record.stat().st_mtime, created)
    return created


def get_or_build(cache: Path, key: str, build: Callable[[Path], None]) -> Path:
    """Return the folder for `key`. Unless it has its marker file, call `build` to fill it, under a lock."""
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
