"""Read the user's proxy settings, and write them in the form that every client understands."""

import os
from base64 import b64encode
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.conda.settings import read_conda_settings
from envdoctor.packages.pip.settings import read_pip_settings
from envdoctor.privacy.redaction import check_address, register_private_address, register_secret

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}
_CONNECT_SECONDS = 5


def proxy_variables() -> dict[str, str]:
    """Return the proxy variables in both cases, since clients differ in which they read or prefer."""
    values = {scheme: url for scheme, (_, url) in _read_proxies().items()}
    values["no"] = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    variables = {}
    for scheme, value in values.items():
        if value:
            variables[f"{scheme}_proxy"] = variables[f"{scheme.upper()}_PROXY"] = value
    return variables


def name_proxy_settings() -> str:
    """Return where the proxies were set, for a message. It is empty if there are none."""
    return " and ".join(dict.fromkeys(setting for setting, _ in _read_proxies().values()))


def describe_dead_proxy() -> str | None:
    """Connect to each proxy. Return the cause and the remedy if one does not accept the connection."""
    import socket

    for url in dict.fromkeys(url for _, url in _read_proxies().values()):
        parts = urlsplit(url)
        try:
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme, 80)
            socket.create_connection((parts.hostname, port), _CONNECT_SECONDS).close()
        except (OSError, ValueError) as error:
            settings = " and ".join(dict.fromkeys(name for name, other in _read_proxies().values() if other == url))
            reason = getattr(error, "strerror", None) or error
            return f"The proxy in {settings} cannot be reached ({reason}). Start it, or correct the setting."
    return None


def _read_proxies() -> dict[str, tuple[str, str]]:
    """Return the name of the setting and the proxy's URL, by scheme. Variables win over pip's and conda's settings."""
    found = {}
    for scheme in ("http", "https", "all"):
        for name in (f"{scheme.upper()}_PROXY", f"{scheme}_proxy"):
            if os.environ.get(name, "").strip():
                found[scheme] = (name, os.environ[name])
    with suppress(EnvdoctorError):  # a damaged file is reported where pip or conda packages are needed
        found = found or _read_from_files()
    return {scheme: (setting, _normalize(setting, url)) for scheme, (setting, url) in found.items()}


def _read_from_files() -> dict[str, tuple[str, str]]:
    if url := read_pip_settings().get("proxy"):
        return dict.fromkeys(("http", "https"), ("PIP_PROXY" if os.environ.get("PIP_PROXY") else "pip.conf", url))
    for file in read_conda_settings():
        if (servers := file.proxy_servers) is not None:
            return {scheme: (".condarc", str(servers[scheme])) for scheme in ("http", "https") if servers.get(scheme)}
    return {}


def _normalize(setting: str, url: str) -> str:
    """Return a proxy's URL with a scheme and with its password escaped, and register both to be hidden in logs."""
    scheme, separator, rest = url.strip().partition("://")
    if not separator:
        scheme, rest = "http", scheme
    login, at, address = rest.rpartition("@")
    if login:
        register_secret(b64encode(unquote(login).encode()).decode())  # as `curl -v` prints it
    url = f"{scheme}://{quote(unquote(login), safe=':')}{at}{address}"
    return register_private_address(check_address(url, f"the proxy in {setting}"), "proxy")
