"""List the containers, images and volumes that envdoctor created on an engine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path

import docker

from envdoctor.engines.cache import CacheEntry, read_last_use
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.containers import IMAGE_LABEL, LAYERS, Containers
from envdoctor.engines.docker.debian import BASES
from envdoctor.engines.docker.tools_volume import VOLUME_LABEL
from envdoctor.util.versions import parse_timestamp


def list_cache_entries(client: Client, cache: Path, downloads: bool) -> Iterator[CacheEntry]:
    """Yield the entries in an order in which they can be removed: each image before the one it is built on."""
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
            remove = partial(_remove, api.remove_image, image["Id"])
            yield CacheEntry(f"unfinished image {name}", image["Created"], remove)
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
        remove = partial(_remove, client.api.remove_volume, name)
        if volume["Labels"][VOLUME_LABEL] == "tools":
            created = parse_timestamp(volume["CreatedAt"]).timestamp()
            yield CacheEntry(f"volume {name}", read_last_use(cache, name.removesuffix("-ready"), created), remove)
        elif downloads:
            yield CacheEntry(f"volume {name}", 0, remove)


def _remove(remove: Callable[[str], object], name: str) -> None:
    with engine_errors(), suppress(docker.errors.NotFound):
        remove(name)
