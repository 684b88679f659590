"""Connect to a Docker or Podman engine, with a time limit on every request. Turn its failures into SetupError."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import docker
import requests
import urllib3
from docker.auth import load_config
from docker.utils import kwargs_from_env
from docker.utils.config import find_config_file

from envdoctor.errors import SetupError, Unavailable
from envdoctor.packages.network import root_cause
from envdoctor.packages.outages import classify_failure
from envdoctor.util.clock import format_duration

SHORT_TIMEOUT = 10
MAX_TIMEOUT = 7 * 86400  # a far larger setup_timeout overflows the timers
_USUAL_TIMEOUT = 120
_RETRY_AFTER_SECONDS = 60
STALLED = "the container engine stopped answering: it accepts connections, but does not reply; restart it"
_ENGINE_ERRORS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    ConnectionError,
)
# A part of the reason for a failed connection, and what to say instead.
_EXPLANATIONS = {
    "SSHHTTPAdapter": "an ssh:// engine needs the package paramiko; install it beside envdoctor",
    "Permission denied": (
        "permission denied; join the group that owns the socket (`sudo usermod -aG docker $USER`), and log in again"
    ),
    "timed out": f"it did not reply within {SHORT_TIMEOUT} s; restart it",
}


class Api(docker.APIClient):
    """One thread's connection. The SDK itself sets no limit on a pull, a build, an import or a stream."""

    def __init__(self, client: "Client", **options: Any) -> None:
        self._client = client
        self._allowed: float | None = None
        with self.allow(SHORT_TIMEOUT):
            super().__init__(timeout=SHORT_TIMEOUT, **options)

    @contextmanager
    def allow(self, seconds: float) -> Iterator[None]:
        """Let the engine be silent for this long, in place of the usual limit."""
        earlier, self._allowed = self._allowed, min(max(seconds, SHORT_TIMEOUT), MAX_TIMEOUT)
        try:
            yield
        finally:
            self._allowed = earlier

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send a request. Raise SetupError if the engine does not reply in time."""
        if time.monotonic() < self._client.stalled_until:
            raise SetupError(STALLED)
        seconds = options["timeout"] = self._allowed or self._client.timeout
        try:
            return super().send(request, **options)
        except requests.ReadTimeout:
            if seconds > SHORT_TIMEOUT and self._answers_ping():
                action = f"{request.method} {request.path_url.partition('?')[0]}"
                raise SetupError(
                    f"the container engine did not finish {action} within {format_duration(seconds)}; "
                    "if it is overloaded, use fewer --jobs, and otherwise restart it"
                ) from None
            self._client.stalled_until = time.monotonic() + _RETRY_AFTER_SECONDS
            raise SetupError(STALLED) from None

    def _answers_ping(self) -> bool:
        try:
            with self.allow(SHORT_TIMEOUT):
                return self.ping()
        except (SetupError, requests.RequestException):
            return False

    def _disable_socket_timeout(self, socket: object) -> None:
        """Keep the limit while a response is streamed."""

    def _set_auth_headers(self, headers: object) -> None:
        """Send no logins with a build. The SDK would run every credential helper, and one may be broken."""


class Client:
    """A connection to an engine that threads can share."""

    def __init__(self, address: str | None) -> None:
        """Connect to `address`. None is the engine that the `docker` command would use."""
        self._threads = threading.local()
        self.timeout: float = _USUAL_TIMEOUT
        # After a stall, requests fail at once for a while. Otherwise each remaining cell would wait in turn.
        self.stalled_until = 0.0
        _check_config_file()
        try:
            self._options = {"base_url": address} if address else _read_connection_options()
            with self.api.allow(SHORT_TIMEOUT):
                self.version: dict[str, Any] = self.api.version()
        except (*_ENGINE_ERRORS, SetupError, OSError, ImportError, ValueError) as error:
            reason = root_cause(error)
            raise Unavailable(next((text for part, text in _EXPLANATIONS.items() if part in reason), reason)) from None
        self._options["version"] = self.api.api_version
        if self.version.get("Os") == "windows":
            raise Unavailable("it runs Windows containers; switch it to Linux containers")

    @property
    def api(self) -> Api:
        """Return this thread's own SDK client, since that is not thread-safe."""
        if not hasattr(self._threads, "api"):
            self._threads.api = Api(self, **self._options)
        api: Api = self._threads.api
        return api

    @property
    def name(self) -> str:
        """Return the engine's name and version."""
        product = "podman" if "Podman" in str(self.version.get("Components")) else "docker"
        return f"{product} {self.version['Version']}"

    @property
    def platform(self) -> str:
        """Return the platform that the engine runs without emulation."""
        return f"linux/{self.version['Arch']}"

    @cached_property
    def info(self) -> dict[str, Any]:
        """Return what `docker info` shows."""
        return dict(self.api.info())

    @property
    def is_local(self) -> bool:
        """Return whether the engine is reached through a local socket, and so can mount this machine's folders."""
        return self.api.base_url == "http+docker://localhost"

    @property
    def shares_this_machine(self) -> bool:
        """Return whether builds are sure to see this machine's loopback addresses and folders."""
        if not self.is_local or self.info.get("Name") != socket.gethostname():
            return False
        return not (self.remaps_users or self._has_security_option("rootless"))

    @property
    def remaps_users(self) -> bool:
        """Return whether the engine runs with userns-remap, which forbids the host's network."""
        return self._has_security_option("userns")

    @property
    def has_containerd_store(self) -> bool:
        """Return whether one image id may stand for several platforms."""
        return "io.containerd.snapshotter" in str(self.info.get("DriverStatus"))

    @cached_property
    def network(self) -> str:
        """Return the network mode for a repro that asks for a network. A private engine has no bridge."""
        if any(network["Name"] in ("bridge", "podman") for network in self.api.networks()):
            return "bridge"
        if self.remaps_users:
            raise Unavailable(
                "containers have no network on this engine: it has no bridge, and userns-remap forbids the host's "
                "network; start it with a bridge, or without userns-remap"
            )
        return "host"

    @property
    def build_network(self) -> str:
        """Return the network mode for a build. The host's network reaches a VPN, and a proxy or index on loopback."""
        return self.network if self.remaps_users else "host"

    def image(self, name: str) -> dict[str, Any] | None:
        """Return the details of an image, or None if the engine does not have it."""
        try:
            return self.inspect_image(name)
        except docker.errors.NotFound:
            return None

    def inspect_image(self, name: str) -> dict[str, Any]:
        """Return the details of an image that must exist."""
        details = dict(self.api.inspect_image(name))  # type: ignore[no-untyped-call]
        return details | {"Config": details.get("Config") or {}}

    def _has_security_option(self, name: str) -> bool:
        return f"name={name}" in (self.info.get("SecurityOptions") or ())


def _read_connection_options() -> dict[str, Any]:
    """Return the address and the TLS settings from DOCKER_HOST, or else from the Docker context."""
    options = dict(kwargs_from_env())
    if "base_url" in options:
        return options
    name = os.environ.get("DOCKER_CONTEXT")
    context = docker.ContextAPI.kwargs_from_context(name)
    if name and not context:
        raise Unavailable(f"DOCKER_CONTEXT names {name}, which does not exist; `docker context ls` lists the contexts")
    return dict(context) | options


def _check_config_file() -> None:
    """Raise Unavailable if the SDK cannot read the saved logins, since it then refuses to connect."""
    try:
        load_config()
    except (docker.errors.InvalidConfigFile, ValueError):
        raise Unavailable(f"a login in {find_config_file()!s} is damaged; remove it from `auths`") from None


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turn the Docker SDK's exceptions into SetupError."""
    try:
        yield
    except docker.errors.APIError as error:
        raise classify_failure(str(error.explanation), SetupError(f"the engine refused: {error.explanation}")) from None
    except _ENGINE_ERRORS as error:
        # This is an error, not an outage. Otherwise a run whose engine died after its first cell would exit 0.
        raise SetupError(f"the container engine stopped answering: {root_cause(error)}; restart it") from None
