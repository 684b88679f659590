"""The user's proxy and certificate settings."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from envdoctor.errors import Unavailable
from envdoctor.packages.secrets import redact, register_private_address

if TYPE_CHECKING:
    import requests

TIMEOUT = (10, 60)
CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY",
)  # fmt: skip


def proxy_variables() -> dict[str, str]:
    names = [name for kind in ("http", "https", "all", "no") for name in (f"{kind}_proxy", f"{kind.upper()}_PROXY")]
    return {name: register_private_address(os.environ[name], "proxy") for name in names if os.environ.get(name)}


def chosen_ca_bundle() -> Path | None:
    chosen = (Path(os.environ[name]) for name in CERTIFICATE_VARIABLES if os.environ.get(name))
    return next((path.resolve() for path in chosen if path.is_file()), None)


def ca_bundle() -> Path:
    """A slim image has no certificates of its own, so a build always gets a bundle."""
    import certifi

    return chosen_ca_bundle() or Path(certifi.where())


def http_session() -> "requests.Session":
    import requests

    proxy_variables()
    session = requests.Session()
    session.verify = str(ca_bundle())
    return session


def root_cause(error: Exception) -> str:
    """requests buries the cause under three wrappers."""
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    return str(getattr(cause, "strerror", None) or cause)


def download(url: str, target: Path) -> None:
    import requests
    import urllib3

    try:
        # The bytes as they are stored: a .tar.gz that is served as gzip-encoded would miss its checksum if unpacked.
        headers = {"Accept-Encoding": "identity"}
        with http_session() as session, session.get(url, stream=True, timeout=TIMEOUT, headers=headers) as response:
            if not response.ok:
                raise Unavailable(redact(f"{url} answered {response.status_code} {response.reason}"))
            with target.open("wb") as file:
                file.writelines(response.raw.stream(1 << 20, decode_content=False))
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise Unavailable(redact(f"{url} could not be fetched: {root_cause(error)}")) from None
