"""Which engines answer here, and which one to use."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from envdoctor.engines.build import Resolvers
from envdoctor.engines.cache_usage import lock_cache
from envdoctor.engines.protocol import Engine
from envdoctor.errors import Unavailable
from envdoctor.packages.secrets import redact

if TYPE_CHECKING:
    from envdoctor.engines.docker.client import Client

log = logging.getLogger(__name__)

EngineName = Literal["auto", "docker", "local"]
_PRIVATE_SOCKET = "/run/envdoctor-engine/docker.sock"  # scripts/start-engine makes it
HOW_TO_GET_ONE = (
    "Start Docker or Podman's socket, or set DOCKER_HOST; if one is running, check that you may use its socket. "
    "To install one see https://docs.docker.com/engine/install/, or on Debian run "
    "scripts/start-engine in a checkout of envdoctor."
)


def connect_to_docker() -> "Client":
    reasons = []
    for address in _addresses():
        from envdoctor.engines.docker.client import Client

        try:
            return Client(address)
        except Unavailable as outage:
            reasons.append(redact(f"{address or os.environ.get('DOCKER_HOST') or 'Docker'}: {outage}"))
    raise Unavailable(f"No container engine answers ({'; '.join(reasons) or 'no socket was found'}).")


def _addresses() -> Iterator[str | None]:
    """Looking first spares a machine with no engine the import of the SDK."""
    if os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT"):
        yield None
        return
    contexts = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "contexts")
    if os.path.exists("/var/run/docker.sock") or os.path.exists(contexts):  # noqa: PTH110 (Path.exists raises where access is denied)
        yield None
    podman = [f"{folder}/podman/podman.sock" for folder in (os.environ.get("XDG_RUNTIME_DIR"), "/run") if folder]
    for socket in (_PRIVATE_SOCKET, *podman):
        if os.path.exists(socket):  # noqa: PTH110
            yield f"unix://{socket}"


@contextmanager
def open_engine(name: EngineName, resolvers: Resolvers) -> Iterator[Engine]:
    with lock_cache(resolvers.settings.cache), closing(_engine(name, resolvers)) as engine:
        yield engine


def _engine(name: EngineName, resolvers: Resolvers) -> Engine:
    if name != "local":
        try:
            client = connect_to_docker()
        except Unavailable as outage:
            if name == "docker":
                raise Unavailable(f"{outage} {HOW_TO_GET_ONE}") from None
            log.info("%s Using the local engine.", outage)
        else:
            from envdoctor.engines.docker.engine import DockerEngine

            log.info("Using %s.", client.name)
            return DockerEngine(client, resolvers)
    from envdoctor.engines.local.engine import LocalEngine

    return LocalEngine(resolvers)
