"""Downloads from a site that nobody vouches for: capped in size, and in time however slowly it answers."""

import threading
import time
from concurrent.futures import Future

import requests

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.network import root_cause

MAX_BYTES = 64 << 20
SECONDS = 30


class Fetcher:
    """One budget of bytes and seconds for all the files of a source."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + SECONDS
        self._bytes_left = MAX_BYTES
        self._session = requests.Session()
        self._session.max_redirects = 5
        # A redirect's body would otherwise be read whole, past the cap.
        self._session.hooks["response"].append(lambda answer, **_: answer.close() if answer.is_redirect else None)

    def get(self, url: str) -> bytes | None:
        """None if the site has no such file."""
        # A socket's timeout restarts with every byte, so the deadline is kept from outside.
        outcome: Future[bytes | None] = Future()
        threading.Thread(target=self._settle, args=(outcome, url), daemon=True).start()
        try:
            return outcome.result(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            raise EnvdoctorError(f"{url} took over {SECONDS} s. Download the results, and name the file.") from None
        except (requests.RequestException, ValueError) as error:
            raise EnvdoctorError(f"Cannot fetch {url}: {root_cause(error)}") from None

    def _settle(self, outcome: Future[bytes | None], url: str) -> None:
        try:
            outcome.set_result(self._download(url))
        except Exception as error:
            outcome.set_exception(error)

    def _download(self, url: str) -> bytes | None:
        with self._session.get(url, stream=True, timeout=SECONDS) as response:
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
