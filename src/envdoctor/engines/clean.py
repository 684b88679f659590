"""`envdoctor clean`: list and remove the folders, images and volumes that envdoctor created."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from envdoctor.engines.cache import CacheEntry, lock_cache, read_last_use
from envdoctor.engines.choose import connect_to_docker
from envdoctor.errors import SetupError, Unavailable
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, remove

log = logging.getLogger(__name__)

# The patterns are exact, since ENVDOCTOR_CACHE may name a folder that holds other things too.
_KEY = "[0-9a-f]" * len(content_hash())
_BUILT = {
    "environment": [f"environments/{_KEY}", f"environments/{_KEY}-watched"],
    "copy of a local file": [f"inputs/{_KEY}"],
    "record of trials": [f"journals/{_KEY}"],
    "unfinished work": [
        f"{folder}/{PARTIAL_PREFIX}*"
        for folder in (".", "environments", "inputs", "packages/git", "packages/downloads")
    ],
}
_DOWNLOADED = {
    "package cache": [f"packages/{name}" for name in ("conda", "uv", "bytecode", "git", "downloads", "certificates")],
    "resolution cache": ["answers"],
}


def clean(cache: Path, *, older_than: float, downloads: bool, dry_run: bool) -> Iterator[str]:
    """Remove the entries that were not used for `older_than` seconds, and yield a description of each."""
    with lock_cache(cache, exclusive=not dry_run):
        for entry in [*_list_folder_entries(cache, downloads), *_list_engine_entries(cache, downloads)]:
            if entry.last_used <= time.time() - older_than:
                try:
                    if not dry_run:
                        entry.remove()
                    yield entry.description
                except SetupError as refusal:
                    log.warning("Kept %s: %s", entry.description, refusal)


def _list_folder_entries(cache: Path, downloads: bool) -> Iterator[CacheEntry]:
    for kind, patterns in (_BUILT | _DOWNLOADED if downloads else _BUILT).items():
        for path in sorted(path for pattern in patterns for path in cache.glob(pattern)):
            last_used = 0 if kind in _DOWNLOADED else read_last_use(cache, path.name, path.lstat().st_ctime)
            yield CacheEntry(f"{kind} {path}", last_used, partial(remove, path))


def _list_engine_entries(cache: Path, downloads: bool) -> Iterator[CacheEntry]:
    try:
        client = connect_to_docker()
    except Unavailable as outage:
        log.info("%s Images were not checked.", outage)
        return
    from envdoctor.engines.docker.cache_entries import list_cache_entries

    yield from list_cache_entries(client, cache, downloads)
