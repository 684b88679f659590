"""Find the Debian or Ubuntu package that has a library or a header, and get it without root or installing it."""

import gzip
import platform
import re
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from envdoctor.errors import Unavailable
from envdoctor.evidence.hints import PACKAGES
from envdoctor.packages import network
from envdoctor.packages.apt import settings as apt_settings
from envdoctor.packages.programs import log_operation, read_own_variables, run_program
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.util.fs import decode_text

MAX_SECONDS = 60
MAX_UNPACKED_BYTES = 2 << 30
# Only the folders that the loader searches: a program's private copy of a library would not help.
_LIBRARY = re.compile(rb"\n(?:usr/)?lib/(?:\w+-linux-gnu\w*/)?([\w.+-]+\.so(?:\.[\w.]+)?)[ \t]+([a-z0-9/,.+-]+)(?=\n)")
_LONGEST_LINE = 4096
_SECONDS = 300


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


def unpack_library(library: str, scratch: Path, resolutions: ResolutionCache) -> tuple[str, str]:
    """Return the package that has a library, and a folder with its libraries and those of what it would install.

    A name with no version, such as libz.so, stands for any. Raise Unavailable if that cannot be done.
    """
    package = _find_package(library, resolutions)
    root, _ = unpack_package(package, scratch)
    folder = root.parent
    (folder / "lib").mkdir()
    for path in root.glob("**/lib/*-linux-*/lib*.so*"):
        if path.is_file():
            shutil.copy(path, folder / "lib")
    # ctypes asks the linker for a library by the name that a development package adds.
    for path in sorted((folder / "lib").glob(f"{library}.*"))[:1] if library.endswith(".so") else ():
        shutil.copy(path, folder / "lib" / library)
    return package, str(folder / "lib")


def unpack_package(package: str, scratch: Path) -> tuple[Path, str]:
    """Return a folder with the files of a package and of what it would install, and its version."""
    _check_has_apt()
    folder = Path(tempfile.mkdtemp(dir=scratch))
    # The machine's own lists may be missing or old.
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"]
    apt += ["-o", "Debug::NoLocking=1", "-o", "APT::Sandbox::User=", "-o", "Acquire::Languages=none"]
    _run([*apt, "update"], folder, may_fail=True)
    plan = _run([*apt, "install", "--simulate", "--no-install-recommends", package], folder)
    _run([*apt, "download", *dict.fromkeys([package, *re.findall(r"(?m)^Inst (\S+) \(", plan)])], folder)
    for archive in folder.glob("*.deb"):
        _run(["dpkg-deb", "--extract", archive.name, "root"], folder)
    versions = [unquote(archive.name.split("_")[1]) for archive in folder.glob(f"{package}_*.deb")]
    return folder / "root", "".join(versions[:1])


def find_header_package(header: str) -> str | None:
    """Return the package of this machine's distribution that has a C header, if it is known."""
    with suppress(Unavailable):
        return next(iter(find_header_packages(header, *_read_release())), None)
    return None


def _find_package(library: str, resolutions: ResolutionCache) -> str:
    if library in PACKAGES:
        return PACKAGES[library][0]
    release, index = _read_release(), LibraryIndex(resolutions)
    names = index.list_versions(library, *release) if library.endswith(".so") else []
    packages = index.find_packages([*names, library][0], *release)
    if not packages:
        raise Unavailable(f"no package of {release[0]} {release[1]} is known to have it")
    return packages[0]


def _read_release() -> tuple[str, str, str]:
    """Return this machine's system, codename and architecture."""
    _check_has_apt()
    release = platform.freedesktop_os_release()
    codename = release.get("UBUNTU_CODENAME") or release.get("VERSION_CODENAME", "")
    return (
        "Debian" if release["ID"] == "debian" else "Ubuntu",
        codename,
        _run(["dpkg", "--print-architecture"], Path()).strip(),
    )


def _check_has_apt() -> None:
    if not shutil.which("apt-get"):
        raise Unavailable("only Debian's and Ubuntu's packages can be fetched")


def _run(command: list[str], folder: Path, *, may_fail: bool = False) -> str:
    variables = read_own_variables() | {"LC_ALL": "C"}
    done = run_program(command, _SECONDS, "Check this machine's apt sources.", cwd=folder, env=variables)
    if done.returncode and not may_fail:
        raise Unavailable(f"{command[0]} failed: {done.stderr.strip()[-200:]}")
    return done.stdout
