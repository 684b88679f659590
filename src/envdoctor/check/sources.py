"""Load results from the file, folder or URL that the user named."""

from pathlib import Path
from urllib.parse import quote, urlsplit

from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import (
    LISTING_FILE,
    RESULTS_FILE,
    decode,
    find_matrix_folders,
    parse_listing,
    read_results,
)
from envdoctor.results.model import Results

_PAGE = "index.html"


def load_results(source: str) -> list[Results]:
    """Return the results of one matrix, or of every matrix of a site."""
    is_url = source.lower().startswith(("http://", "https://"))
    found = _load_from_url(source) if is_url else _load_from_disk(source)
    if not found:
        raise EnvdoctorError(f"{source} holds no results. Name a {RESULTS_FILE}, a matrix's report, or a site's root.")
    return found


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
    from envdoctor.check.fetch import Fetcher

    fetcher = Fetcher()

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
