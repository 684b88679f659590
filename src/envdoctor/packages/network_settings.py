"""Gather the user's proxies and certificates in a form that every client takes. No two look in the same places."""

# Every run looks at hundreds of files here, and pathlib is slow.
# ruff: noqa: PTH110, PTH111, PTH116, PTH207
import atexit
import logging
import os
import re
import tempfile
import threading
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from glob import escape, glob
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.conda.settings import read_conda_settings
from envdoctor.packages.pip.settings import read_pip_settings
from envdoctor.privacy.redaction import check_address, register_private_address, register_secret
from envdoctor.settings import Settings
from envdoctor.util.fs import atomic_write, content_hash, decode_text

_DEFAULT_PORTS = {"http": 80, "https": 443, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080}
_CONNECT_SECONDS = 5
log = logging.getLogger(__name__)

# Each of these is read, and each is set for a build.
BUNDLE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY", "NODE_EXTRA_CA_CERTS",
)  # fmt: skip
# Debian and Arch, Fedora and RHEL, SUSE, Alpine and macOS.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
)  # fmt: skip
_SYSTEM_FILES = "/etc/ssl/certs/*.[0-9]"
# conda's `ssl_verify` is either a path or one of these.
_NOT_PATHS = {"", "true", "false", "yes", "no", "on", "off", "1", "0", "none", "truststore", "<system>", "<false>"}
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")
_DER_START = b"\x30\x82"
_first_use = threading.Lock()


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


def find_ca_bundle() -> Path:
    """Return a file with the public authorities, the system's, and all those that the user's settings name."""
    with _first_use:
        return _write_bundle(list_certificate_settings(), Settings.from_environment().cache)


def list_certificate_settings() -> tuple[tuple[str, str], ...]:
    """Return each setting that names a file or a folder of certificates, with the path."""
    settings = [(name, os.environ.get(name, "")) for name in BUNDLE_VARIABLES]
    settings += [("SSL_CERT_DIR", folder) for folder in os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)]
    with suppress(EnvdoctorError):  # a damaged file is reported where pip or conda packages are needed
        settings.append(("cert in pip.conf", read_pip_settings(variables=False).get("cert", "")))
        settings += [("ssl_verify in .condarc", str(file.ssl_verify)) for file in read_conda_settings()]
    return tuple((name, path) for name, path in settings if path.lower() not in _NOT_PATHS)


@cache
def _write_bundle(settings: tuple[tuple[str, str], ...], cache_folder: Path) -> Path:
    import certifi

    # In its own folder, OpenSSL trusts only the files that are named by a hash.
    defaults = [certifi.where(), *_SYSTEM_BUNDLES, *glob(_SYSTEM_FILES)]
    named = {os.path.expanduser(os.path.expandvars(location)): name for name, location in reversed(settings)}
    files = {path: glob(f"{escape(path)}/*") or [path] for path in named}
    # Reading them all would slow every run, so the name says which files the bundle was made from.
    stamps = [_stamp(file) for group in (defaults, *files.values()) for file in group]
    bundle = cache_folder / "packages" / "certificates" / f"{content_hash(stamps)}.pem"
    if os.path.exists(bundle):
        return bundle
    trusted = _read_certificates(defaults)
    for path, name in named.items():
        found = _read_certificates(files[path])
        # One damaged certificate would make OpenSSL refuse the whole bundle.
        usable = (found & trusted) | set(filter(_is_certificate, found - trusted))
        if not usable:
            problem = "holds no certificate in PEM or DER form" if os.access(path, os.R_OK) else "cannot be read"
            log.warning("%s names %s, which %s. It is ignored.", name, path, problem)
            bundle = bundle.with_suffix(".incomplete.pem")  # so that the next run warns again
        trusted |= usable
    return _save(bundle, "".join(map(_format_pem, sorted(trusted))))


def _stamp(file: str) -> tuple[object, ...]:
    try:
        status = os.stat(file)
    except OSError:
        return (file,)
    return file, status.st_ino, status.st_size, status.st_ctime_ns


def _save(bundle: Path, content: str) -> Path:
    try:
        atomic_write(bundle, content)
    except OSError:  # `check` works without a cache that can be written to
        with tempfile.NamedTemporaryFile("w", prefix="envdoctor-", suffix=".pem", delete=False) as file:
            file.write(content)
        bundle = Path(file.name)
        atexit.register(bundle.unlink, missing_ok=True)
    return bundle


def _read_certificates(files: Iterable[str]) -> set[str]:
    """Return each certificate of the files that can be read, in base64. A private key beside them is left out."""
    found = set()
    for file in files:
        with suppress(OSError):
            content = Path(file).read_bytes()
            if content.startswith(_DER_START):
                found.add(b64encode(content).decode())
            else:
                found.update("".join(text.split()) for text in _PEM.findall(decode_text(content)))
    return found


def _is_certificate(encoded: str) -> bool:
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=_format_pem(encoded))
    except ssl.SSLError:
        return False
    return True


def _format_pem(encoded: str) -> str:
    lines = "\n".join(re.findall(".{1,64}", encoded))
    return f"-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n"
