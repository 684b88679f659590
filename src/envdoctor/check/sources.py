"""Load results and their logs from the file, folder or URL that the user named."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.network import call_with_limit, explain_request_error, open_http_session
from envdoctor.results.document import (
    LISTING_FILE,
    RESULTS_FILE,
    decode,
    find_matrix_folders,
    parse_listing,
    read_log,
    read_results,
)
from envdoctor.results.model import Results

_PAGE = "index.html"
MAX_BYTES = 64 << 20
TIMEOUT_SECONDS = 30


def load_results(source: str) -> list[Results]:
    """Return the results of one matrix, or of every matrix of a site."""
    is_url = source.lower().startswith(("http://", "https://"))
    found = _load_from_url(source) if is_url else _load_from_disk(source)
    if not found:
        raise EnvdoctorError(f"{source} holds no results. Name a {RESULTS_FILE}, a matrix's report, or a site's root.")
    return found


def find_log(source: str, matrix: str, log: str) -> str | None:
    """Return the log, or None. `source` is a file or a folder of the matrix's report, or the site that holds it."""
    address = urlsplit(source)
    is_url = address.scheme in ("http", "https")
    path = unquote(address.path) if is_url or address.scheme == "file" else source
    start = Path(path or "/").absolute()
    if start.suffix in (".json", ".html"):
        start = start.parent
    # A log is named by its content, so any file of that name is the right one.
    for folder in (start.parent if start.name == "runs" else start, start / matrix):
        if is_url:
            content = _download_log(f"{address.scheme}://{address.netloc}{quote(str(folder / log))}")
        else:
            content = read_log(folder, log)
        if content is not None:
            return content.decode(errors="replace")
    return None


def _download_log(url: str) -> bytes | None:
    with suppress(EnvdoctorError):
        content = _Fetcher().get(url)
        # Some hosts answer any address with their front page.
        if content is not None and not content.lstrip().lower().startswith((b"<!doctype", b"<html")):
            return content
    return None


def _load_from_disk(source: str) -> list[Results]:
    path = Path(source)
    if source.lower().startswith("file://"):
        from urllib.request import url2pathname

        path = Path(url2pathname(urlsplit(source).path))
    if path.suffix in (".yaml", ".yml"):
        raise EnvdoctorError(f"{source} is a matrix, not its results. Run it first: envdoctor matrix run {source}")
    if path.name in (_PAGE, LISTING_FILE):
        path = path.parent
    if path.is_dir() and not (path / RESULTS_FILE).exists():
        return [read_results(folder) for folder in find_matrix_folders(path)]
    return [read_results(path)]


def _load_from_url(source: str) -> list[Results]:
    fetcher = _Fetcher()

    def fetch_results(url: str) -> list[Results]:
        body = fetcher.get(url)
        return [] if body is None else [decode(body, url)]

    # A page's address may carry the reader's choices after "?" or "#".
    address = source.partition("#")[0].partition("?")[0]
    if address.endswith(".json") and not address.endswith(f"/{LISTING_FILE}"):
        return fetch_results(source)
    folder = address.removesuffix(f"/{_PAGE}").removesuffix(f"/{LISTING_FILE}").rstrip("/")
    body = fetcher.get(f"{folder}/{RESULTS_FILE}")
    # Some hosts answer any address with their front page.
    if body is not None and not body.lstrip().startswith(b"<"):
        return [decode(body, f"{folder}/{RESULTS_FILE}")]
    listing = fetcher.get(f"{folder}/{LISTING_FILE}")
    if listing is None:
        return []
    found = []
    for name in parse_listing(listing, f"{folder}/{LISTING_FILE}"):
        results = fetch_results(f"{folder}/{quote(name, safe='')}/{RESULTS_FILE}")
        if not results:
            raise EnvdoctorError(f'{folder} lists the matrix "{name}", but does not serve its {RESULTS_FILE}.')
        found += results
    return found


def _close_redirect(response: Any, **_: object) -> None:
    """Keep requests from reading the whole body of a redirect, which the size limit does not cover."""
    if response.is_redirect:
        response.close()


class _Fetcher:
    """Downloads the files of one untrusted site. They all share one limit on bytes and one on seconds."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._bytes_left = MAX_BYTES
        self._session = open_http_session()
        self._session.max_redirects = 5
        self._session.hooks["response"].append(_close_redirect)

    def get(self, url: str) -> bytes | None:
        """Return the file's content, or None if the site has no such file."""
        import requests  # slow to import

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
