"""Make images from containers, without the engine's builder."""

from collections.abc import Sequence
from typing import Any

from envdoctor.engines.docker.client import Client
from envdoctor.engines.docker.containers import OWNER, Containers
from envdoctor.packages.debug_log import log_operation

LAYERS = "localhost/envdoctor/layer"
IMAGE_LABEL = "envdoctor.image"


def read_platform(details: dict[str, Any]) -> str:
    """Return the platform in an image's details."""
    return f"{details.get('Os')}/{details.get('Architecture')}"


def commit_container(client: Client, container: str, changes: Sequence[str] = ()) -> str:
    """Save a container in which nothing runs as an image, and return its id. `changes` are Dockerfile instructions."""
    log_operation(f"Committing container {container[:12]}")
    changes = ['CMD ["bash"]', f'LABEL {OWNER}="" {IMAGE_LABEL}=1', *changes]
    return str(client.api.commit(container, message=IMAGE_LABEL, changes=changes, pause=False)["Id"])


def copy_image(
    client: Client, containers: Containers, image: str, changes: Sequence[str] = (), platform: str | None = None
) -> str:
    """Return the id of a new image with the same files, for one platform only."""
    with containers.create(image, ["bash"], host_options={"network_mode": "none"}, platform=platform) as container:
        return commit_container(client, container, changes)
