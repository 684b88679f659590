"""Lock the cache, and record when each entry was last used."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envdoctor.errors import EnvdoctorError
from envdoctor.util.file_lock import file_lock
from envdoctor.util.fs import content_hash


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
