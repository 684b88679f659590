"""The Docker SDK's client, with a time limit on every request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
import requests

from envdoctor.errors import SetupError
from envdoctor.util.clock import format_duration

SHORT_TIMEOUT = 10
MAX_TIMEOUT = 7 * 86400  # a far larger setup_timeout overflows the timers
_USUAL_TIMEOUT = 120
_RETRY_AFTER_SECONDS = 60
STALLED = "the container engine stopped answering: it accepts connections, but does not reply; restart it"


class TimeLimits:
    """What all connections to one engine share."""

    def __init__(self) -> None:
        self.seconds: float = _USUAL_TIMEOUT
        # After a stall, requests fail at once for a while. Otherwise each remaining cell would wait in turn.
        self.stalled_until = 0.0


class Api(docker.APIClient):
    """One thread's connection. The SDK itself sets no limit on a pull, a build, an import or a stream."""

    def __init__(self, limits: TimeLimits, **options: Any) -> None:
        self._limits = limits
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
        if time.monotonic() < self._limits.stalled_until:
            raise SetupError(STALLED)
        seconds = options["timeout"] = self._allowed or self._limits.seconds
        try:
            return super().send(request, **options)
        except requests.ReadTimeout:
            if seconds > SHORT_TIMEOUT and self._answers_ping():
                action = f"{request.method} {request.path_url.partition('?')[0]}"
                raise SetupError(
                    f"the container engine did not finish {action} within {format_duration(seconds)}; "
                    "if it is overloaded, use fewer --jobs, and otherwise restart it"
                ) from None
            self._limits.stalled_until = time.monotonic() + _RETRY_AFTER_SECONDS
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
