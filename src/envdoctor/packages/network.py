"""Make HTTP requests with the user's proxy and certificate settings, and give these settings to other clients."""

import io
import time
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from envdoctor.errors import Unavailable
from envdoctor.packages import time_limits
from envdoctor.packages.certificates import BUNDLE_VARIABLES, find_ca_bundle
from envdoctor.packages.debug_log import log_operation
from envdoctor.packages.outages import explain_outage
from envdoctor.packages.proxies import proxy_variables

if TYPE_CHECKING:
    import requests

_CONNECT_SECONDS = 10
# The limit of a question to an index, which may be for a whole wheel.
_FETCH_SECONDS = 300


def client_variables() -> dict[str, str]:
    """Return the variables that give a program on this machine the user's proxies and certificates."""
    return proxy_variables() | dict.fromkeys(BUNDLE_VARIABLES, str(find_ca_bundle()))


def open_http_session() -> "requests.Session":
    """Return a session that uses the user's proxies and certificates."""
    from urllib.request import getproxies

    import requests

    bundle = str(find_ca_bundle())
    ours = {name.removesuffix("_proxy"): value for name, value in proxy_variables().items() if name.islower()}

    class Session(requests.Session):
        """requests would let its own reading of the variables win over a session's settings."""

        def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
            return {
                "proxies": proxies or choose_proxies(url),
                "stream": stream,
                "verify": verify is not False and bundle,
            }

        def rebuild_proxies(self, prepared_request: Any, proxies: Any) -> Any:
            chosen = choose_proxies(prepared_request.url)
            return super().rebuild_proxies(prepared_request, chosen)  # type: ignore[no-untyped-call]

    def choose_proxies(url: str) -> dict[str, str]:
        if requests.utils.should_bypass_proxies(url, None):
            return {}
        return getproxies() | ours  # on macOS, this adds the system's settings

    return Session()


def root_cause(error: Exception) -> str:
    """Return the message of the innermost cause of an error. requests wraps it three times."""
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return str(getattr(cause, "strerror", None) or cause)


def explain_request_error(title: str, error: Exception) -> Unavailable:
    """Return the error for a request that failed, with the cause and the remedy where they are known."""
    return explain_outage(f"{title}: {root_cause(error)}")


def fetch(url: str, *, accept: str = "*/*", verify: bool = True, allowed: Collection[int] = ()) -> "requests.Response":
    """Return the answer to a GET request. Raise Unavailable if there is none, or for an error status not `allowed`."""
    from urllib3.exceptions import InsecureRequestWarning

    if not verify:
        warnings.simplefilter("ignore", InsecureRequestWarning)  # the user named this host as trusted
    body = io.BytesIO()
    seconds = min(_FETCH_SECONDS, time_limits.download_seconds())
    try:
        response = _get(url, {"Accept": accept}, body, seconds, verify=verify, allowed=allowed)
    except TimeoutError:
        raise explain_outage(f"{url} timed out after {seconds:g} s. The server is stalled or slow.") from None
    body.seek(0)
    response.raw = body
    return response


def download(url: str, target: Path) -> None:
    """Save a URL to a file, or raise Unavailable."""
    with target.open("wb") as file:
        try:
            # Keep the bytes as they are: a .tar.gz that is served as gzip-encoded would fail its checksum if unpacked.
            _get(url, {"Accept-Encoding": "identity"}, file, time_limits.download_seconds(), decode=False)
        except TimeoutError:
            raise time_limits.slow_download_error(url) from None


def is_silent(url: str) -> bool:
    """Return whether a request times out before the server starts to answer."""
    try:
        _get(url, {}, None, 2 * time_limits.SILENCE_SECONDS)
    except (TimeoutError, Unavailable) as error:
        return isinstance(error, TimeoutError) or "timed out" in str(error)
    return False


def _get(
    url: str,
    headers: dict[str, str],
    body: IO[bytes] | None,
    seconds: float,
    *,
    verify: bool = True,
    decode: bool = True,
    allowed: Collection[int] = (),
) -> "requests.Response":
    """Make a GET request, and write its content to `body`. Raise TimeoutError after `seconds`, or else Unavailable."""
    import requests
    import urllib3

    log_operation(f"Requesting: {url}")
    deadline = time.monotonic() + seconds
    timeout = (_CONNECT_SECONDS, time_limits.SILENCE_SECONDS)

    def get() -> requests.Response:
        with (
            open_http_session() as session,
            session.get(url, stream=True, timeout=timeout, headers=headers, verify=verify) as response,
        ):
            if not response.ok and response.status_code not in allowed:
                raise explain_outage(f"{url} answered {response.status_code} {response.reason}")
            if body:
                for block in response.raw.stream(1 << 20, decode_content=decode):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    body.write(block)
        return response

    try:
        return time_limits.call_with_limit(get, seconds)
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        raise explain_request_error(f"{url} could not be fetched", error) from None
