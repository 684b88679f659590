"""Connect to a Docker or Podman engine, and turn its failures into SetupError."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import docker
import requests
import urllib3

from envdoctor.engines.docker.credentials import OptionalCredentials
from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.network import root_cause
from envdoctor.packages.outages import classify_failure

_SHORT_TIMEOUT = 10
_LONG_TIMEOUT = 3600
_ENGINE_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


class Client:
    """A connection to an engine that threads can share."""

    def __init__(self, address: str | None) -> None:
        """Connect to `address`. None is the engine that the `docker` command would use."""
        self._address = address
        self._threads = threading.local()
        self._timeout = _LONG_TIMEOUT
        try:
            self.version: dict[str, Any] = self.api.version()
        except (*_ENGINE_ERRORS, OSError, ImportError, ValueError) as error:
            if "Install paramiko" in str(error):
                raise Unavailable("an ssh:// engine needs the package paramiko; install it beside envdoctor") from None
            raise Unavailable(root_cause(error)) from None

    @property
    def api(self) -> docker.APIClient:
        """Return this thread's own SDK client, since that is not thread-safe."""
        if not hasattr(self._threads, "api"):
            if self._address:
                client = docker.DockerClient(self._address, version="auto", timeout=_SHORT_TIMEOUT)
            else:
                client = docker.from_env(timeout=_SHORT_TIMEOUT)
            client.api.timeout = self._timeout
            # The SDK has no public way to choose the credentials of a build.
            client.api._auth_configs = OptionalCredentials(client.api._auth_configs)  # type: ignore[attr-defined]
            self._threads.api = client.api
        api: docker.APIClient = self._threads.api
        return api

    def shorten_timeout(self) -> None:
        """Use a short timeout from now on, so that a hanging engine does not delay the exit."""
        self._timeout = self.api.timeout = _SHORT_TIMEOUT

    @property
    def name(self) -> str:
        """Return the engine's name and version."""
        product = "podman" if "Podman" in str(self.version.get("Components")) else "docker"
        return f"{product} {self.version['Version']}"

    @property
    def is_local(self) -> bool:
        """Return whether the engine is reached through a local socket, and so can mount this machine's folders."""
        return self.api.base_url == "http+docker://localhost"

    @cached_property
    def network(self) -> str:
        """Return the network mode for a repro that asks for a network. A private engine has no bridge."""
        return "bridge" if any(network["Driver"] == "bridge" for network in self.api.networks()) else "host"

    def image(self, name: str) -> dict[str, Any] | None:
        """Return the details of an image, or None if the engine does not have it."""
        try:
            return dict(self.api.inspect_image(name))
        except docker.errors.NotFound:
            return None


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the Docker SDK's exceptions into SetupError."""
    try:
        yield
    except docker.errors.APIError as error:
        raise classify_failure(str(error.explanation), SetupError(f"the engine refused: {error.explanation}")) from None
    except _ENGINE_ERRORS as error:
        # This is an error, not an outage. Otherwise a run whose engine died after its first cell would exit 0.
        raise SetupError(f"the container engine stopped answering: {root_cause(error)}") from None
