"""Find a stored log for an export, and keep the measuring machine's folders out of it."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envdoctor.errors import EnvdoctorError
from envdoctor.results.logs import read_log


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
            content = _download(f"{address.scheme}://{address.netloc}{quote(str(folder / log))}")
        else:
            content = read_log(folder, log)
        if content is not None:
            return content.decode(errors="replace")
    return None


def _download(url: str) -> bytes | None:
    from envdoctor.check.fetch import Fetcher

    with suppress(EnvdoctorError):
        content = Fetcher().get(url)
        # Some hosts answer any address with their front page.
        if content is not None and not content.lstrip().lower().startswith((b"<!doctype", b"<html")):
            return content
    return None


_FOLDERS = {
    r"/[^\s\"'():=]*/environments/[0-9a-f]{20}": "<environment>",
    r"/[^\s\"'():=]*/packages/(?:uv|conda|git|downloads)\b": "<cache>",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}/work\b": ".",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}": "<scratch>",
}


def hide_folders(text: str, cache: Path) -> str:
    """Return a log or a stack with short names in place of the folders of the cache, the attempt and the user."""
    text = text.replace(f"{cache.absolute()}/", "/<cache>/")  # it may have spaces, which the patterns stop at
    for pattern, name in _FOLDERS.items():
        text = re.sub(pattern, name, text)
    text = text.replace("/<cache>/", "<cache>/")
    return re.sub(rf"(?<![\w.>/-]){re.escape(str(Path.home()))}/", "~/", text)
