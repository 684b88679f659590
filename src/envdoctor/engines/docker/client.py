"""Find an engine, and turn its failures into setbacks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import docker
import requests
import urllib3

from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.network import root_cause
from envdoctor.packages.outages import classify_failure

_ANSWER_SECONDS = 10
_WORK_SECONDS = 3600
_ENGINE_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)


class Client:
    """The SDK's client is not safe to share, so each thread gets its own."""

    def __init__(self, address: str | None) -> None:
        """None is the engine that the `docker` command would use."""
        self._address = address
        self._threads = threading.local()
        self._patience = _WORK_SECONDS
        try:
            self.version: dict[str, Any] = self.api.version()
        except (*_ENGINE_ERRORS, OSError, ImportError, ValueError) as error:
            raise Unavailable(root_cause(error)) from None

    @property
    def api(self) -> docker.APIClient:
        if not hasattr(self._threads, "api"):
            if self._address:
                client = docker.DockerClient(self._address, version="auto", timeout=_ANSWER_SECONDS)
            else:
                client = docker.from_env(timeout=_ANSWER_SECONDS)
            client.api.timeout = self._patience
            self._threads.api = client.api
        api: docker.APIClient = self._threads.api
        return api

    def hurry(self) -> None:
        """From now on, do not wait long for an engine that hangs."""
        self._patience = self.api.timeout = _ANSWER_SECONDS

    @property
    def name(self) -> str:
        return f"{'podman' if 'Podman' in str(self.version.get('Components')) else 'docker'} {self.version['Version']}"

    @property
    def shares_this_disk(self) -> bool:
        return self.api.base_url == "http+docker://localhost"

    @cached_property
    def network(self) -> str:
        """For a repro that asks for one. A private engine has no bridge."""
        return "bridge" if any(network["Driver"] == "bridge" for network in self.api.networks()) else "host"

    def image(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(self.api.inspect_image(name))
        except docker.errors.NotFound:
            return None


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except docker.errors.APIError as error:
        raise classify_failure(str(error.explanation), SetupError(f"the engine refused: {error.explanation}")) from None
    except _ENGINE_ERRORS as error:
        # An error and not an outage, or a run whose engine died after its first cell would exit 0.
        raise SetupError(f"the container engine stopped answering: {root_cause(error)}") from None
