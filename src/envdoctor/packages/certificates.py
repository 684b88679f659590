"""Gather every certificate that this machine trusts into one file, since no two clients look in the same places."""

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

from envdoctor.errors import EnvdoctorError
from envdoctor.packages.conda.settings import read_conda_settings
from envdoctor.packages.pip.settings import read_pip_settings
from envdoctor.settings import Settings
from envdoctor.util.fs import atomic_write, content_hash, decode_text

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
