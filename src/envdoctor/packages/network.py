"""Make HTTP requests with the user's proxy and certificate settings."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.errors import Unavailable
from envdoctor.packages.debug_log import log_url
from envdoctor.packages.secrets import redact, register_private_address

if TYPE_CHECKING:
    import requests

TIMEOUT = (10, 60)
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY",
)  # fmt: skip


def proxy_variables() -> dict[str, str]:
    """Return the proxy variables that are set, and register their addresses to be hidden in logs."""
    variables = {}
    for scheme in ("http", "https", "all", "no"):
        for name in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY"):
            if os.environ.get(name):
                variables[name] = register_private_address(os.environ[name], "proxy")
    return variables


def find_user_ca_bundle() -> Path | None:
    """Return the certificate bundle that the user's variables name, if any."""
    for name in CERTIFICATE_VARIABLES:
        value = os.environ.get(name)
        if value and Path(value).is_file():
            return Path(value).resolve()
    return None


def find_ca_bundle() -> Path:
    """Return the user's certificate bundle, or else certifi's. A slim image has none of its own."""
    import certifi

    return find_user_ca_bundle() or Path(certifi.where())


def open_http_session() -> "requests.Session":
    """Return a session that uses the user's proxy and certificates."""
    import requests

    proxy_variables()  # registers the proxy's address, which an error may quote
    session = requests.Session()
    session.verify = str(find_ca_bundle())
    return session


def root_cause(error: Exception) -> str:
    """Return the message of the innermost cause of an error. requests wraps it three times."""
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return str(getattr(cause, "strerror", None) or cause)


def fetch(url: str, *, accept: str = "*/*", verify: bool = True, allowed: Collection[int] = ()) -> "requests.Response":
    """Return the answer to a GET request. Raise Unavailable if there is none, or for an error status not `allowed`."""
    import requests
    from urllib3.exceptions import InsecureRequestWarning

    log_url(url)
    if not verify:
        warnings.simplefilter("ignore", InsecureRequestWarning)  # the user named this host as trusted
    try:
        with open_http_session() as session:
            response = session.get(url, timeout=TIMEOUT, headers={"Accept": accept}, verify=verify and session.verify)
    except requests.RequestException as error:
        raise Unavailable(redact(f"{url} cannot be reached: {root_cause(error)}")) from None
    if not response.ok and response.status_code not in allowed:
        raise Unavailable(redact(f"{url} answered {response.status_code} {response.reason}"))
    return response


def download(url: str, target: Path) -> None:
    """Save a URL to a file, or raise Unavailable."""
    import requests
    import urllib3

    log_url(url)
    try:
        # Keep the bytes as they are: a .tar.gz that is served as gzip-encoded would fail its checksum if unpacked.
        headers = {"Accept-Encoding": "identity"}
        with (
            open_http_session() as session,
            session.get(url, stream=True, timeout=TIMEOUT, headers=headers) as response,
        ):
            if not response.ok:
                raise Unavailable(redact(f"{url} answered {response.status_code} {response.reason}"))
            with target.open("wb") as file:
                file.writelines(response.raw.stream(1 << 20, decode_content=False))
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(redact(f"{url} could not be fetched: {root_cause(error)}")) from None
