"""envdoctor's own images and volumes on an engine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import docker

from envdoctor.engines.cache_usage import last_use
from envdoctor.engines.docker.build_container import IMAGE_LABEL
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.containers import Containers
from envdoctor.engines.docker.debian import BASES
from envdoctor.engines.docker.layer_builder import LAYERS
from envdoctor.engines.docker.tools_volume import VOLUME_LABEL
from envdoctor.util.versions import parse_timestamp


def list_cache_entries(client: Client, cache: Path, downloads: bool) -> Iterator[tuple[str, float, Callable[[], None]]]:
    """What each is, when it was last used, and what removes it. Images come before those that they are built on."""
    api = client.api
    with engine_errors():
        for container in Containers(client).orphans():
            yield (
                f"container {container[:12]}",
                0,
                partial(_removing, partial(api.remove_container, v=True, force=True), container),
            )
        # An image that somebody builds on one of ours inherits the label, but not the comment.
        for image in api.images(filters={"dangling": True, "label": IMAGE_LABEL}):
            if (client.image(image["Id"]) or {}).get("Comment", "").strip() == IMAGE_LABEL:
                name = image["Id"].removeprefix("sha256:")[:12]
                yield f"unfinished image {name}", image["Created"], partial(_removing, api.remove_image, image["Id"])
        for repository in (LAYERS, BASES):
            for image in sorted(api.images(repository), key=lambda image: -image["Created"]):
                for tag in (tag for tag in image["RepoTags"] or () if tag.startswith(f"{repository}:")):
                    used = last_use(cache, tag.rpartition(":")[2], image["Created"])
                    yield f"image {tag}", used, partial(_removing, api.remove_image, tag)
        volumes = api.volumes({"label": VOLUME_LABEL})["Volumes"] or []
        # A tools volume's marker sorts after it, and must go first.
        for volume in sorted(volumes, key=lambda volume: volume["Name"], reverse=True):
            name, is_tools = volume["Name"], volume["Labels"][VOLUME_LABEL] == "tools"
            if is_tools or downloads:
                used = (
                    last_use(cache, name.removesuffix("-ready"), parse_timestamp(volume["CreatedAt"]).timestamp())
                    if is_tools
                    else 0
                )
                yield f"volume {name}", used, partial(_removing, api.remove_volume, name)


def _removing(remove: Callable[[str], object], name: str) -> None:
    with engine_errors(), suppress(docker.errors.NotFound):
        remove(name)
