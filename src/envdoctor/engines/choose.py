"""Find the engines that are available, and open one."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from envdoctor.engines.cache import lock_cache
from envdoctor.engines.common import Engine, Resolvers
from envdoctor.errors import Unavailable
from envdoctor.privacy.redaction import redact

if TYPE_CHECKING:
    from envdoctor.engines.docker.client import Client

log = logging.getLogger(__name__)

EngineName = Literal["auto", "docker", "local"]
_SOCKETS = (
    "/run/envdoctor-engine/docker.sock",  # scripts/start-engine
    "$XDG_RUNTIME_DIR/docker.sock",  # rootless Docker
    "$HOME/.docker/run/docker.sock",  # Docker Desktop for macOS
    "$HOME/.docker/desktop/docker.sock",  # Docker Desktop for Linux
    "$HOME/.colima/default/docker.sock",
    "$HOME/.config/colima/default/docker.sock",
    "$XDG_RUNTIME_DIR/podman/podman.sock",
    "/run/podman/podman.sock",
)
INSTALL_ADVICE = (
    "Start Docker or Podman's socket, or set DOCKER_HOST; if one is running, check that you may use its socket. "
    "To install one see https://docs.docker.com/engine/install/, or on Debian run "
    "scripts/start-engine in a checkout of envdoctor."
)


def connect_to_docker() -> "Client":
    """Connect to the first Docker or Podman engine that answers. Raise Unavailable if none does."""
    reasons = []
    for address in _list_addresses():
        from envdoctor.engines.docker.client import Client

        try:
            return Client(address)
        except Unavailable as outage:
            reasons.append(redact(f"{address or os.environ.get('DOCKER_HOST') or 'Docker'}: {outage}"))
    raise Unavailable(f"No container engine answers ({'; '.join(reasons) or 'no socket was found'}).")


def _list_addresses() -> Iterator[str | None]:
    """Yield the addresses to try. None is the engine that the `docker` command would use.

    Only sockets that exist are tried, so a machine with no engine does not import the slow Docker SDK.
    """
    if os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT"):
        yield None
        return
    contexts = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "contexts")
    if os.path.exists("/var/run/docker.sock") or os.path.exists(contexts):  # noqa: PTH110 (Path.exists raises where access is denied)
        yield None
    for pattern in _SOCKETS:
        socket = os.path.expandvars(pattern)
        if os.path.exists(socket):  # noqa: PTH110
            yield f"unix://{socket}"


@contextmanager
def open_engine(name: EngineName, resolvers: Resolvers) -> Iterator[Engine]:
    """Open an engine, and lock the cache while it is open. "auto" prefers Docker to the local engine."""
    with lock_cache(resolvers.settings.cache), closing(_create_engine(name, resolvers)) as engine:
        yield engine


def _create_engine(name: EngineName, resolvers: Resolvers) -> Engine:
    if name != "local":
        try:
            client = connect_to_docker()
        except Unavailable as outage:
            if name == "docker":
                raise Unavailable(f"{outage} {INSTALL_ADVICE}") from None
            log.info("%s Using the local engine.", outage)
        else:
            from envdoctor.engines.docker.engine import DockerEngine

            log.info("Using %s.", client.name)
            return DockerEngine(client, resolvers)
    from envdoctor.engines.local.engine import LocalEngine

    return LocalEngine(resolvers)
