"""The user's index settings, as pip and uv read them. uv reads none of pip's, and a container has neither's."""

import configparser
import json
import netrc
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec
import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.packages.secrets import register_private_address, register_url, remove_credentials

PYPI = "https://pypi.org/simple"


class Indexes(Struct, frozen=True):
    """URLs carry their credentials."""

    default: str | None = PYPI
    extra: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    insecure_hosts: tuple[str, ...] = ()
    strategy: str = "unsafe-best-match"

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.extra, *filter(None, [self.default]))

    @property
    def urls_without_credentials(self) -> list[str]:
        """Every place that packages come from, for a cache key."""
        return [remove_credentials(url) for url in (*self.all, *self.find_links)]

    @property
    def folders(self) -> list[Path]:
        urls = (*self.all, *self.find_links)
        return [Path(unquote(urlsplit(url).path)) for url in urls if url.startswith("file:")]

    def without_folders(self) -> "Indexes":
        """For an engine on another machine."""
        if (self.default or "file:").startswith("file:") and self.folders:
            raise Unavailable("the package index is a folder of this machine, which a remote engine cannot read")
        extra, links = (
            tuple(url for url in urls if not url.startswith("file:")) for urls in (self.extra, self.find_links)
        )
        return replace(self, extra=extra, find_links=links)

    def uv_tables(self) -> str:
        """For uv.toml. Without the cache rule, a plain file server is asked for a wheel at every resolve."""
        return "".join(
            f"[[index]]\nurl = {json.dumps(url, ensure_ascii=False)}\ndefault = {json.dumps(url == self.default)}\n"
            'cache-control = { files = "max-age=31536000, immutable" }\n'
            for url in dict.fromkeys(self.all)
        )

    def variables(self) -> dict[str, str]:
        """For whichever of uv and pip a build calls."""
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


def read_indexes(matrix_indexes: tuple[str, ...] = ()) -> Indexes:
    """Variables outrank files, and uv's settings outrank pip's."""
    pip, uv = _pip_settings(), _uv_settings()
    named = [_with_named_login(index) | {"default": index.get("default")} for index in uv.get("index", [])]
    named = [index for index, typed in zip(named, uv.get("index", []), strict=True) if not typed.get("explicit")]
    defaults = [
        *_from_variable("UV_DEFAULT_INDEX"), *_from_variable("UV_INDEX_URL"), os.environ.get("PIP_INDEX_URL"),
        *(index["url"] for index in named if index["default"]), uv.get("index-url"), pip.get("index-url"), PYPI,
    ]  # fmt: skip
    uv_extra = [*_from_variable("UV_INDEX"), *_from_variable("UV_EXTRA_INDEX_URL"), *uv.get("extra-index-url", [])]
    uv_extra += [index["url"] for index in named if not index["default"]]
    links = [
        *os.environ.get("UV_FIND_LINKS", "").split(","),
        *uv.get("find-links", []),
        *pip.get("find-links", "").split(),
    ]
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on") or uv.get("no-index")
    # pip looks in every index. Someone who set up uv's indexes relies on its guard against dependency confusion.
    strategy = "first-index" if uv_extra else "unsafe-best-match"
    indexes = Indexes(
        default=None if no_index else as_url(next(filter(None, defaults))),
        extra=_usable([*matrix_indexes, *([] if no_index else [*uv_extra, *pip.get("extra-index-url", "").split()])]),
        find_links=_usable(links),
        insecure_hosts=(*pip.get("trusted-host", "").split(), *os.environ.get("UV_INSECURE_HOST", "").split()),
        strategy=os.environ.get("UV_INDEX_STRATEGY") or uv.get("index-strategy") or strategy,
    )
    for url in {*indexes.all, *indexes.find_links} - set(map(as_url, matrix_indexes)):
        register_private_address(url, "pip index")
    return indexes


def _usable(locations: list[str]) -> tuple[str, ...]:
    """pip passes over a folder that is not there, where uv stops."""
    urls = dict.fromkeys(map(as_url, filter(None, locations)))
    return tuple(url for url in urls if not url.startswith("file:") or Path(unquote(urlsplit(url).path)).exists())


def as_url(location: str) -> str:
    if "://" not in location:
        return Path(location).expanduser().resolve().as_uri()
    try:
        logins = netrc.netrc(os.environ.get("NETRC"))
    except (OSError, netrc.NetrcParseError):
        return register_url(location)
    login = logins.hosts.get(urlsplit(location).hostname or "")
    return register_url(_with_login(location, login[0], login[2]) if login else location)


def _with_login(url: str, user: str, password: str) -> str:
    if urlsplit(url).username or not (user or password):
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _with_named_login(index: dict[str, Any]) -> dict[str, Any]:
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name") or "").upper()
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    return {"url": _with_login(index.get("url", ""), user, password)}


def _from_variable(name: str) -> list[str]:
    words = (re.fullmatch(r"(?:(?P<name>[\w.-]+)=)?(?P<url>.+)", word) for word in os.environ.get(name, "").split())
    return [_with_named_login(word.groupdict())["url"] for word in words if word]


def _pip_settings() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    folders: list[str | Path] = ["/etc/xdg/pip", "/etc", Path.home() / ".pip", platformdirs.user_config_dir("pip")]
    files = [Path(folder, "pip.conf") for folder in (*folders, _xdg_config() / "pip", sys.prefix)]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([] if chosen == os.devnull else [*files, *filter(None, [chosen])], encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise EnvdoctorError(
            f"A pip.conf cannot be read ({type(error).__name__}). `pip config list` shows why."
        ) from None
    settings = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    settings += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_") and value]
    return {name.lower().replace("_", "-"): value for name, value in settings}


def _uv_settings() -> dict[str, Any]:
    if os.environ.get("UV_NO_CONFIG"):
        return {}
    chosen = os.environ.get("UV_CONFIG_FILE")
    settings: dict[str, Any] = {}
    for file in [Path(chosen)] if chosen else [Path("/etc/uv/uv.toml"), _xdg_config() / "uv/uv.toml", Path("uv.toml")]:
        table = _toml_in(file) if os.path.isfile(file) else {}  # noqa: PTH113 (is_file raises where access is denied)
        settings |= table | table.get("pip", {}) | {"index": table.get("index", []) + settings.get("index", [])}
    return settings


def _toml_in(file: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    except (OSError, ValueError) as error:
        raise EnvdoctorError(f"Cannot read {file}: {error}") from None


def _xdg_config() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
