"""Who is using the cache, and when each thing in it was last used."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.util.file_lock import file_lock
from envdoctor.util.fs import content_hash


@contextmanager
def lock_cache(cache: Path, *, alone: bool = False) -> Iterator[None]:
    """Any number of runs may share a cache; `clean` needs it alone."""
    try:
        cache.mkdir(parents=True, exist_ok=True)
        (cache / "CACHEDIR.TAG").touch()
    except OSError as error:
        raise EnvdoctorError(f"Cannot use {cache} as the cache: {error.strerror}. Set ENVDOCTOR_CACHE.") from None
    busy = EnvdoctorError(f"A run is using {cache}. Clean when it has ended.") if alone else None
    with file_lock(cache / "in-use", shared=not alone, busy=busy):
        yield


def cache_id(cache: Path) -> str:
    return content_hash(socket.gethostname(), str(cache))[:12]


def record_use(cache: Path, key: str) -> None:
    (cache / "used").mkdir(exist_ok=True)
    (cache / "used" / key).touch()


def last_use(cache: Path, key: str, made: float) -> float:
    note = cache / "used" / key
    return max(note.stat().st_mtime, made) if note.exists() else made
