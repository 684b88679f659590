"""Find the packages that have a shared library or a header, in the Contents index of a Debian or Ubuntu release."""

import gzip
import re
import time
import zlib
from contextlib import suppress

from envdoctor.errors import Unavailable
from envdoctor.packages import network
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.debug_log import log_operation
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.util.fs import decode_text

MAX_SECONDS = 60
MAX_UNPACKED_BYTES = 2 << 30
# Only the folders that the loader searches: a program's private copy of a library would not help.
_LIBRARY = re.compile(rb"\n(?:usr/)?lib/(?:\w+-linux-gnu\w*/)?([\w.+-]+\.so(?:\.[\w.]+)?)[ \t]+([a-z0-9/,.+-]+)(?=\n)")
_LONGEST_LINE = 4096


class LibraryIndex:
    """The shared libraries of each release. A release's index is read when it is first asked about."""

    def __init__(self, resolutions: ResolutionCache) -> None:
        self._resolutions = resolutions
        self._unreadable: set[str] = set()

    def find_packages(self, library: str, system: str, codename: str, architecture: str) -> list[str]:
        """Return the packages that have the library, or none if the index cannot be read."""
        return list(self._get_libraries(_locate_index(system, codename, architecture)).get(library, []))

    def list_versions(self, library: str, system: str, codename: str, architecture: str) -> list[str]:
        """Return the names under which the loader knows a library, such as libz.so.1 for libz.so."""
        names = self._get_libraries(_locate_index(system, codename, architecture))
        return sorted((name for name in names if name.startswith(f"{library}.")), key=len)

    def _get_libraries(self, url: str) -> dict[str, list[str]]:
        with suppress(Unavailable):
            return self._resolutions.get_or_compute(("libraries", url), dict, lambda: self._read(url))
        return {}

    def _read(self, url: str) -> dict[str, list[str]]:
        if url not in self._unreadable:
            with suppress(Unavailable):
                return _search_index(url, _LIBRARY)
            self._unreadable.add(url)  # so that a run waits for a dead mirror once, not once per cell
        raise Unavailable("the Contents index cannot be read")


def find_header_packages(header: str, system: str, codename: str, architecture: str) -> list[str]:
    """Return the packages that have a header, those with the shortest path to it first. Raise Unavailable."""
    pattern = re.compile(
        rb"\nusr/include/((?:[\w.+-]+/){0,2}%s)[ \t]+([a-z0-9/,.+-]+)(?=\n)" % re.escape(header.encode())
    )
    found = _search_index(_locate_index(system, codename, architecture), pattern)
    paths = sorted(found, key=lambda path: re.sub(r"^\w+-linux-gnu\w*/", "", path).count("/"))
    return [package for path in paths for package in found[path]]


def _search_index(url: str, pattern: re.Pattern[bytes]) -> dict[str, list[str]]:
    import urllib3

    with suppress(OSError, EOFError, zlib.error, urllib3.exceptions.HTTPError):
        return _download_matches(url, pattern)
    raise Unavailable("the Contents index cannot be read")


def _locate_index(system: str, codename: str, architecture: str) -> str:
    if system == "Debian":
        archive, folder = apt_settings.find_mirror(system) or "http://deb.debian.org/debian", f"{codename}/main"
    elif architecture in ("amd64", "i386"):
        archive, folder = apt_settings.find_mirror(system) or "http://archive.ubuntu.com/ubuntu", codename
    else:
        archive, folder = "http://ports.ubuntu.com/ubuntu-ports", codename
    return f"{archive}/dists/{folder}/Contents-{architecture}.gz"


def _download_matches(url: str, pattern: re.Pattern[bytes]) -> dict[str, list[str]]:
    """Return the packages of each file found. The index is far larger than they are, so it is read as it arrives."""
    from requests.utils import should_bypass_proxies

    log_operation(f"Requesting: {url}")
    deadline = time.monotonic() + MAX_SECONDS
    proxies = {}
    if not should_bypass_proxies(url, None):
        proxies = {name.lower().removesuffix("_proxy"): value for name, value in apt_settings.proxy_variables().items()}
    headers = {"Accept-Encoding": "identity"}
    libraries: dict[str, set[str]] = {}
    with (
        network.open_http_session() as session,
        session.get(url, stream=True, timeout=(10, 10), headers=headers, proxies=proxies) as response,
        gzip.GzipFile(fileobj=response.raw) as index,
    ):
        response.raise_for_status()
        text = b"\n"
        while block := index.read1(1 << 20):
            if time.monotonic() > deadline or index.tell() > MAX_UNPACKED_BYTES:
                raise OSError("the index is too slow or too large")
            text = text[text.rfind(b"\n") :][:_LONGEST_LINE] + block
            for library, owners in pattern.findall(text):
                packages = [owner.rpartition("/")[2] for owner in decode_text(owners).split(",")]
                libraries.setdefault(decode_text(library), set()).update(packages)
    return {library: sorted(packages) for library, packages in libraries.items()}
