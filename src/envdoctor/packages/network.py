"""Make HTTP requests with the user's proxies and certificates, and limit how long a call to a server may take."""

import io
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from envdoctor.errors import Unavailable
from envdoctor.packages.network_settings import BUNDLE_VARIABLES, find_ca_bundle, proxy_variables
from envdoctor.packages.outages import explain_outage
from envdoctor.packages.programs import log_operation
from envdoctor.privacy.redaction import redact
from envdoctor.util.clock import format_duration

T = TypeVar("T")
# How long a server may say nothing.
SILENCE_SECONDS = 60
_setup_timeout = ContextVar("setup_timeout", default=3600.0)
if TYPE_CHECKING:
    import requests

_CONNECT_SECONDS = 10
# The limit of a question to an index, which may be for a whole wheel.
_FETCH_SECONDS = 300


@contextmanager
def limit_downloads(setup_timeout: float) -> Iterator[None]:
    """Give each download that this thread makes in a `with` block a recipe's time limit."""
    token = _setup_timeout.set(setup_timeout)
    try:
        yield
    finally:
        _setup_timeout.reset(token)


def download_seconds() -> float:
    """Return how long one download may take."""
    return _setup_timeout.get()


def slow_download_error(what: str) -> Unavailable:
    """Return the error for a download that reached its limit."""
    limit = format_duration(download_seconds())
    advice = "The server or a proxy is stalled or slow. If it is only slow, raise setup_timeout."
    return Unavailable(redact(f"{what} did not arrive within setup_timeout ({limit}). {advice}"))


def call_with_limit(work: Callable[[], T], seconds: float) -> T:
    """Return what `work` returns, or raise TimeoutError and leave it behind.

    A socket's own timeout restarts with every byte, so the work runs in a thread that we can stop waiting for.
    """
    from concurrent.futures import Future

    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(max(seconds, 0))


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
    seconds = min(_FETCH_SECONDS, download_seconds())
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
            _get(url, {"Accept-Encoding": "identity"}, file, download_seconds(), decode=False)
        except TimeoutError:
            raise slow_download_error(url) from None


def is_silent(url: str) -> bool:
    """Return whether a request times out before the server starts to answer."""
    try:
        _get(url, {}, None, 2 * SILENCE_SECONDS)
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
    timeout = (_CONNECT_SECONDS, SILENCE_SECONDS)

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
        return call_with_limit(get, seconds)
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        raise explain_request_error(f"{url} could not be fetched", error) from None
