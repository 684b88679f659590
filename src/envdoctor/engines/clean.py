"""`envdoctor clean`: list and remove the folders, images and volumes that envdoctor created."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path

import docker
from msgspec import Struct

from envdoctor.engines.cache import lock_cache, read_last_use
from envdoctor.engines.choose import connect_to_docker
from envdoctor.engines.docker.bases import BASES
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.containers import IMAGE_LABEL, LAYERS, Containers
from envdoctor.engines.docker.tools_volume import VOLUME_LABEL
from envdoctor.errors import SetupError, Unavailable
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, remove
from envdoctor.util.versions import parse_timestamp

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


class CacheEntry(Struct, frozen=True):
    """Something that `clean` can remove."""

    description: str
    last_used: float
    remove: Callable[[], None]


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
    """Yield the entries in an order in which they can be removed: each image before the one it is built on."""
    try:
        client = connect_to_docker()
    except Unavailable as outage:
        log.info("%s Images were not checked.", outage)
        return
    with engine_errors():
        remove_container = partial(client.api.remove_container, v=True, force=True)
        for container in Containers(client).list_orphans():
            yield CacheEntry(f"container {container[:12]}", 0, partial(_remove, remove_container, container))
        yield from _list_images(client, cache)
        yield from _list_volumes(client, cache, downloads)


def _list_images(client: Client, cache: Path) -> Iterator[CacheEntry]:
    api = client.api
    for image in api.images(filters={"dangling": True, "label": IMAGE_LABEL}):
        # An image that somebody builds on one of ours inherits the label, but not the comment.
        details = client.image(image["Id"]) or {}
        if details.get("Comment", "").strip() == IMAGE_LABEL:
            name = image["Id"].removeprefix("sha256:")[:12]
            delete = partial(_remove, api.remove_image, image["Id"])
            yield CacheEntry(f"unfinished image {name}", image["Created"], delete)
    for repository in (LAYERS, BASES):
        for image in sorted(api.images(repository), key=itemgetter("Created"), reverse=True):
            for tag in image["RepoTags"] or ():
                if tag.startswith(f"{repository}:"):
                    last_used = read_last_use(cache, tag.rpartition(":")[2], image["Created"])
                    yield CacheEntry(f"image {tag}", last_used, partial(_remove, api.remove_image, tag))


def _list_volumes(client: Client, cache: Path, downloads: bool) -> Iterator[CacheEntry]:
    volumes = client.api.volumes({"label": VOLUME_LABEL})["Volumes"] or []
    # Reversed, so that a tools volume's "-ready" marker is removed before the volume.
    for volume in sorted(volumes, key=itemgetter("Name"), reverse=True):
        name = volume["Name"]
        delete = partial(_remove, client.api.remove_volume, name)
        if volume["Labels"][VOLUME_LABEL] == "tools":
            created = parse_timestamp(volume["CreatedAt"]).timestamp()
            yield CacheEntry(f"volume {name}", read_last_use(cache, name.removesuffix("-ready"), created), delete)
        elif downloads:
            yield CacheEntry(f"volume {name}", 0, delete)


def _remove(call: Callable[[str], object], name: str) -> None:
    with engine_errors(), suppress(docker.errors.NotFound):
        call(name)
