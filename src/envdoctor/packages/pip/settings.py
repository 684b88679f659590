"""Read the user's index settings as pip and uv do. uv reads none of pip's, and a container has neither's."""

import configparser
import json
import netrc
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import msgspec
import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.privacy.redaction import check_address, register_private_address, register_url, remove_credentials
from envdoctor.util.fs import content_hash, decode_text

PYPI = "https://pypi.org/simple"
_ADOPTED: list[str] = []


class Indexes(Struct, frozen=True):
    """Where pip packages come from. The URLs include their credentials."""

    default: str | None = PYPI
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    insecure_hosts: tuple[str, ...] = ()
    strategy: str = "unsafe-best-match"
    # uv's indexes that serve only the packages that ask for them.
    explicit: tuple[str, ...] = ()

    @property
    def all(self) -> tuple[str, ...]:
        """The URL of every index, the default one last."""
        return (*self.extra, *filter(None, [self.default]))

    @property
    def remote(self) -> list[str]:
        """The indexes that are not folders on this machine."""
        return [url for url in self.all if not url.startswith("file:")]

    def verifies(self, url: str) -> bool:
        """Return whether the certificate of a URL's host must be checked."""
        parts = urlsplit(remove_credentials(url))
        return {parts.hostname, parts.netloc}.isdisjoint(self.insecure_hosts)

    @property
    def urls_without_credentials(self) -> list[str]:
        """Every place that packages come from, for a cache key."""
        return [remove_credentials(url) for url in (*self.all, *self.find_links)]

    @property
    def folders(self) -> list[Path]:
        """The indexes and find-links that are folders on this machine."""
        urls = (*self.all, *self.find_links)
        return [Path(unquote(urlsplit(url).path)) for url in urls if url.startswith("file:")]

    def without_folders(self) -> "Indexes":
        """Return the indexes that an engine on another machine can read."""
        if (self.default or "file:").startswith("file:") and self.folders:
            raise Unavailable("the package index is a folder of this machine, which a remote engine cannot read")
        extra = tuple(url for url in self.extra if not url.startswith("file:"))
        links = tuple(url for url in self.find_links if not url.startswith("file:"))
        return replace(self, extra=extra, find_links=links)

    def find(self, address: str) -> str | None:
        """Return the URL, with its credentials, under which an index is configured. A bare host fits any on it."""
        wanted = remove_credentials(address).rstrip("/").lower()
        for url in (*self.all, *self.explicit, *self.find_links):
            bare = remove_credentials(url).rstrip("/").lower()
            if bare == wanted or (not urlsplit(wanted).path and bare.startswith(f"{wanted}/")):
                return url
        return None

    def only(self, address: str | None) -> "Indexes":
        """Return the settings for asking one index, and no other. Without an address, they stay as they are."""
        if not address:
            return self
        url = self.find(address) or address
        if url in self.find_links:
            return replace(self, default=None, extra=(), find_links=(url,))
        return replace(self, default=url, extra=(), find_links=())

    def uv_tables(self) -> str:
        """Return the indexes for uv.toml. The cache rule stops uv from asking a file server again for each wheel."""
        return "".join(
            f"[[index]]\nurl = {json.dumps(url, ensure_ascii=False)}\ndefault = {json.dumps(url == self.default)}\n"
            f'name = "{name_index(url)}"\nexplicit = {json.dumps(url not in self.all)}\n'
            'cache-control = { files = "max-age=31536000, immutable" }\n'
            for url in dict.fromkeys((*self.all, *self.explicit))
        )

    def variables(self) -> dict[str, str]:
        """Return the variables that make both uv and pip use these indexes."""
        found = {
            "UV_DEFAULT_INDEX": self.default or "",
            "UV_INDEX": " ".join(self.extra),
            "UV_FIND_LINKS": ",".join(self.find_links),
            "UV_INSECURE_HOST": " ".join(self.insecure_hosts),
            "UV_INDEX_STRATEGY": self.strategy,
            "PIP_INDEX_URL": self.default or "",
            "PIP_NO_INDEX": "" if self.default else "1",
            "PIP_EXTRA_INDEX_URL": " ".join(self.extra),
            "PIP_FIND_LINKS": " ".join(self.find_links),
            "PIP_TRUSTED_HOST": " ".join(self.insecure_hosts),
            **{name: os.environ.get(name, "") for name in ("UV_HTTP_TIMEOUT", "UV_HTTP_RETRIES")},
        }
        return {name: value for name, value in found.items() if value}


class _UvIndex(Struct):
    url: str = ""
    name: str = ""


class _UvSettings(Struct, rename="kebab"):
    """The types that the keys of a uv.toml must have."""

    index: list[_UvIndex] = []
    index_url: str = ""
    extra_index_url: list[str] = []
    find_links: list[str] = []
    index_strategy: str = ""
    pip: "_UvSettings | None" = None


class _IndexTables(_UvSettings):
    """The same for pyproject.toml, each of its tools' tables, and a Pipfile."""

    source: list[_UvIndex] = []
    tool: "_Tools | None" = None


class _Tools(Struct):
    uv: _IndexTables | None = None
    poetry: _IndexTables | None = None
    pdm: _IndexTables | None = None


def name_index(url: str) -> str:
    """Return a variable's name for one of the user's indexes, so that a file can ask for it without its address."""
    return f"INDEX_{content_hash(remove_credentials(url).rstrip('/'))[:8].upper()}"


def is_pypi(url: str) -> bool:
    """Return whether an index is PyPI. The user's default index is taken to be its mirror."""
    return urlsplit(url).hostname in ("pypi.org", "pypi.python.org")


def read_indexes(matrix_indexes: tuple[str, ...] = ()) -> Indexes:
    """Return the user's indexes and the matrix's. Variables win over files, and uv's settings over pip's."""
    pip, uv = read_pip_settings(), _read_uv_settings()
    uv_indexes = [index for index in uv.get("index", []) if not index.get("explicit")]
    uv_defaults = [_uv_index_url(index) for index in uv_indexes if index.get("default")]
    uv_extra = _read_uv_variable("UV_INDEX") + _read_uv_variable("UV_EXTRA_INDEX_URL") + uv.get("extra-index-url", [])
    uv_extra += [_uv_index_url(index) for index in uv_indexes if not index.get("default")]
    defaults = [
        *_read_uv_variable("UV_DEFAULT_INDEX"), *_read_uv_variable("UV_INDEX_URL"), os.environ.get("PIP_INDEX_URL"),
        *uv_defaults, uv.get("index-url"), pip.get("index-url"),
    ]  # fmt: skip
    default = next((url for url in defaults if url), PYPI)
    links = [
        *os.environ.get("UV_FIND_LINKS", "").split(","),
        *uv.get("find-links", []),
        *pip.get("find-links", "").split(),
    ]
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on") or uv.get("no-index")
    extra = list(matrix_indexes)
    if not no_index:
        extra += uv_extra + pip.get("extra-index-url", "").split()
    # pip looks in every index. Someone who set up uv's indexes relies on its guard against dependency confusion.
    strategy = "first-index" if uv_extra else "unsafe-best-match"
    indexes = Indexes(
        default=None if no_index else as_url(default),
        extra=_existing_urls(extra),
        find_links=_existing_urls(links),
        insecure_hosts=(*pip.get("trusted-host", "").split(), *os.environ.get("UV_INSECURE_HOST", "").split()),
        strategy=os.environ.get("UV_INDEX_STRATEGY") or uv.get("index-strategy") or strategy,
        explicit=_existing_urls(
            [*(_uv_index_url(each) for each in uv.get("index", []) if each.get("explicit")), *_ADOPTED]
        ),
    )
    for url in {*indexes.all, *indexes.find_links} - set(map(as_url, matrix_indexes)):
        register_private_address(url, "pip index")
    return indexes


def adopt_project_indexes(folder: Path) -> None:
    """Count the indexes that the user's project names as the user's from now on, for the packages that ask for them."""
    tables: list[dict[str, Any]] = []
    for file in filter(Path.is_file, (folder / "pyproject.toml", folder / "Pipfile")):
        document = _read_toml(file, _IndexTables)
        for table in (document, *(document.get("tool", {}).get(name, {}) for name in ("uv", "poetry", "pdm"))):
            tables += [*table.get("index", ()), *table.get("source", ())]
            tables += [{"url": url} for url in (table.get("index-url", ""), *table.get("extra-index-url", ()))]
    urls = [os.path.expandvars(_uv_index_url(table)) for table in tables]
    _ADOPTED[:] = [url if "://" in url else str(folder / url) for url in urls if url and not is_pypi(url)]


def _existing_urls(locations: list[str]) -> tuple[str, ...]:
    """Return the locations as URLs, without missing folders. pip skips those, but uv would stop."""
    urls = dict.fromkeys(map(as_url, filter(None, locations)))
    return tuple(url for url in urls if not url.startswith("file:") or Path(unquote(urlsplit(url).path)).exists())


def as_url(location: str) -> str:
    """Return a folder as a file: URL, or a URL with its credentials from .netrc."""
    if "://" not in location:
        return Path(location).expanduser().resolve().as_uri()
    check_address(location, "a pip index")
    try:
        logins = netrc.netrc(os.environ.get("NETRC"))
    except (OSError, netrc.NetrcParseError):
        return register_url(location)
    login = logins.hosts.get(urlsplit(location).hostname or "")
    return register_url(_add_credentials(location, login[0], login[2]) if login else location)


def _add_credentials(url: str, user: str, password: str) -> str:
    """Return the URL with these credentials, unless it has its own."""
    if not (user or password) or urlsplit(url).username:
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _uv_index_url(index: dict[str, Any]) -> str:
    """Return the URL of an index, with the credentials from UV_INDEX_<NAME>_USERNAME and _PASSWORD, or Poetry's."""
    name = re.sub(r"\W", "_", index.get("name") or "").upper()
    user, password = (
        os.environ.get(f"UV_INDEX_{name}_{part}") or os.environ.get(f"POETRY_HTTP_BASIC_{name}_{part}", "")
        for part in ("USERNAME", "PASSWORD")
    )
    return _add_credentials(index.get("url", ""), user, password)


def _read_uv_variable(name: str) -> list[str]:
    """Return the URLs in a variable that lists `URL` or `name=URL` words."""
    indexes = re.finditer(r"(?:(?P<name>[\w.-]+)=)?(?P<url>\S+)", os.environ.get(name, ""))
    return [_uv_index_url(index.groupdict()) for index in indexes]


def read_pip_settings(*, variables: bool = True) -> dict[str, str]:
    """Return what the pip.conf files set, and with `variables` what the PIP_ variables set."""
    config_file = os.environ.get("PIP_CONFIG_FILE")
    folders: list[str | Path] = ["/etc/xdg/pip", "/etc", Path.home() / ".pip", platformdirs.user_config_dir("pip")]
    files = [Path(folder, "pip.conf") for folder in (*folders, _xdg_config_folder() / "pip", sys.prefix)]
    if config_file == os.devnull:
        files = []
    elif config_file:
        files.append(Path(config_file))
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(files, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise EnvdoctorError(
            f"A pip.conf cannot be read ({type(error).__name__}). `pip config list` shows why."
        ) from None
    settings = []
    for section in ("global", "install"):
        if section in parser:
            settings += parser.items(section)
    for name, value in os.environ.items():
        if variables and name.startswith("PIP_") and value:
            settings.append((name.removeprefix("PIP_"), value))
    return {name.lower().replace("_", "-"): value for name, value in settings}


def _read_uv_settings() -> dict[str, Any]:
    if os.environ.get("UV_NO_CONFIG"):
        return {}
    config_file = os.environ.get("UV_CONFIG_FILE")
    settings: dict[str, Any] = {}
    files = [Path("/etc/uv/uv.toml"), _xdg_config_folder() / "uv/uv.toml", Path("uv.toml")]
    if config_file:
        files = [Path(config_file)]
    for file in files:
        table = _read_toml(file, _UvSettings) if os.path.isfile(file) else {}  # noqa: PTH113 (is_file raises where access is denied)
        indexes = table.get("index", []) + settings.get("index", [])
        settings |= table | table.get("pip", {}) | {"index": indexes}
    return settings


def _read_toml(file: Path, shape: type) -> dict[str, Any]:
    """Return a file's content, which must fit `shape`."""
    try:
        table = msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, Any])
        msgspec.convert(table, shape)
        return table
    except (OSError, ValueError) as error:
        raise EnvdoctorError(f"Cannot read {file}: {error}") from None


def _xdg_config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


@cache
def find_index_folders(index: Path) -> tuple[Path, ...]:
    """Return the index and the folders that its pages link to. A mirror keeps its files beside `simple`."""
    linked = set()
    for page in index.glob("*/index.html"):
        for href in re.findall(r"""href=["']([^"'#]+)""", decode_text(page.read_bytes())):
            link = urlsplit(urljoin(page.as_uri(), href))
            if link.scheme == "file":
                linked.add(Path(unquote(link.path)).parent)
    outside = sorted(folder for folder in linked if not folder.is_relative_to(index) and folder.is_dir())
    # Some mirrors give each file a folder of its own, which would be thousands of mounts. So group them.
    groups: dict[tuple[str, ...], list[Path]] = {}
    for folder in outside:
        shared = len(Path(os.path.commonpath([index, folder])).parts)
        groups.setdefault(folder.parts[: shared + 1], []).append(folder)
    return (index, *(Path(os.path.commonpath(group)) for group in groups.values()))
