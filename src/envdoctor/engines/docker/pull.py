"""Pull an image within a time limit, and tell a missing tag from an outage."""

import re
import threading
from concurrent.futures import Future

import docker

from envdoctor.engines.docker.client import Client
from envdoctor.errors import Unavailable, Uninstallable
from envdoctor.packages.secrets import redact

# The last is from the containerd image store.
_NO_SUCH_IMAGE = re.compile(r"manifest unknown|no matching manifest|failed to resolve reference .*: not found$")


def shorten_name(name: str) -> str:
    """Return an image's name without the default registry."""
    return name.removeprefix("docker.io/").removeprefix("library/")


def pull_image(client: Client, name: str, platform: str, seconds: float) -> None:
    """Pull the image, or raise SetupError."""
    # The SDK sets no timeout on a pull, so it runs in a thread that we can stop waiting for.
    future: Future[str | None] = Future()

    def pull() -> None:
        try:
            future.set_result(_pull_and_read_error(client, name, platform))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=pull, daemon=True).start()
    try:
        reason = future.result(min(seconds, threading.TIMEOUT_MAX))
    except TimeoutError:
        reason = "the pull did not end within setup_timeout"
    if reason is not None:
        kind = Uninstallable if _NO_SUCH_IMAGE.search(reason) else Unavailable
        raise kind(redact(f"base {shorten_name(name)} cannot be pulled: {reason}"))


def _pull_and_read_error(client: Client, name: str, platform: str) -> str | None:
    try:
        for event in client.api.pull(name, platform=platform, stream=True, decode=True):
            if "error" in event or "errorDetail" in event:
                return str(event.get("error") or event["errorDetail"].get("message"))
    except docker.errors.APIError as error:
        return str(error.explanation)
    return None
