"""`envdoctor clean`: what is envdoctor's own, and how to remove it."""

import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from envdoctor.engines.cache_usage import last_use, lock_cache
from envdoctor.engines.choose import connect_to_docker
from envdoctor.errors import SetupError, Unavailable
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, remove

log = logging.getLogger(__name__)

# By exact shape, since ENVDOCTOR_CACHE may name a folder that holds other things too.
_KEY = "[0-9a-f]" * len(content_hash())
_MADE = {
    "environment": [f"environments/{_KEY}", f"environments/{_KEY}-watched"],
    "copy of a local file": [f"inputs/{_KEY}"],
    "unfinished work": [
        f"{folder}/{PARTIAL_PREFIX}*"
        for folder in (".", "environments", "inputs", "packages/git", "packages/downloads")
    ],
}
_FETCHED = {
    "package cache": [f"packages/{name}" for name in ("conda", "uv", "git", "downloads")],
    "indexes' answers": ["answers"],
}


class CacheEntry(Struct, frozen=True):
    what: str
    used: float
    remove: Callable[[], None]


def clean(cache: Path, *, older_than: float, downloads: bool, dry_run: bool) -> Iterator[str]:
    """Yields what was removed, or would be."""
    with lock_cache(cache, alone=not dry_run):
        for leftover in [*_in_cache(cache, downloads), *_on_engine(cache, downloads)]:
            if leftover.used <= time.time() - older_than:
                try:
                    if not dry_run:
                        leftover.remove()
                    yield leftover.what
                except SetupError as refusal:
                    log.warning("Kept %s: %s", leftover.what, refusal)


def _in_cache(cache: Path, downloads: bool) -> Iterator[CacheEntry]:
    for kind, patterns in (_MADE | _FETCHED if downloads else _MADE).items():
        for path in sorted(path for pattern in patterns for path in cache.glob(pattern)):
            used = 0 if kind in _FETCHED else last_use(cache, path.name, path.lstat().st_ctime)
            yield CacheEntry(f"{kind} {path}", used, partial(remove, path))


def _on_engine(cache: Path, downloads: bool) -> Iterator[CacheEntry]:
    try:
        client = connect_to_docker()
    except Unavailable as outage:
        log.info("%s No images were looked for.", outage)
        return
    from envdoctor.engines.docker.cache_entries import list_cache_entries

    yield from (CacheEntry(*found) for found in list_cache_entries(client, cache, downloads))
