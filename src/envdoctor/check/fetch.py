"""Download results from an untrusted site, with limits on the total size and time."""

import time

import requests

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.network import explain_request_error, open_http_session
from envdoctor.packages.time_limits import call_with_limit

MAX_BYTES = 64 << 20
TIMEOUT_SECONDS = 30


def _close_redirect(response: requests.Response, **_: object) -> None:
    """Keep requests from reading the whole body of a redirect, which the size limit does not cover."""
    if response.is_redirect:
        response.close()


class Fetcher:
    """Downloads the files of one source. They all share one limit on bytes and one on seconds."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._bytes_left = MAX_BYTES
        self._session = open_http_session()
        self._session.max_redirects = 5
        self._session.hooks["response"].append(_close_redirect)

    def get(self, url: str) -> bytes | None:
        """Return the file's content, or None if the site has no such file."""
        try:
            return call_with_limit(lambda: self._download(url), self._deadline - time.monotonic())
        except TimeoutError:
            raise EnvdoctorError(
                f"{url} took over {TIMEOUT_SECONDS} s. Download the results, and name the file."
            ) from None
        except (requests.RequestException, ValueError) as error:
            raise EnvdoctorError(str(explain_request_error(f"Cannot fetch {url}", error))) from None

    def _download(self, url: str) -> bytes | None:
        with self._session.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            # Object stores answer 403 for a file that is not there.
            if response.status_code in (403, 404, 410):
                return None
            response.raise_for_status()
            body = bytearray()
            for chunk in response.iter_content(1 << 16):
                body += chunk
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise EnvdoctorError(f"{url} is over the limit of {MAX_BYTES >> 20} MiB for results from a URL.")
            return bytes(body)
