"""Keep credentials, and the addresses in the user's settings, out of logs and results."""

import re
from urllib.parse import unquote, urlsplit

_IN_URL = re.compile(r"(?<=://)[^/\s\"'@]{1,4096}(?:@[^/\s\"'@]{1,256})?@|(?<=/t/)[\w-]{20,256}(?=/)")
_SHORTEST_SECRET = 4
_PUBLIC_HOSTS = ("pypi.org", "conda.anaconda.org")
# What to hide, and what to show in its place.
_hidden: dict[str, str] = {}


def register_secret(secret: str | None) -> None:
    if secret and len(secret) >= _SHORTEST_SECRET:
        _hidden.update(dict.fromkeys((secret, unquote(secret)), "****"))


def register_url(url: str) -> str:
    """A lone user name is a token."""
    parts = urlsplit(url)
    register_secret(parts.password or parts.username)
    return url


def register_private_address(url: str, what: str) -> str:
    """A private host's name, and any token in its path, are not for a published page."""
    bare = remove_credentials(register_url(url)).rstrip("/")
    parts = urlsplit(bare)
    if parts.hostname and parts.hostname not in _PUBLIC_HOSTS:
        # A name such as localhost or 127.0.0.1 turns up in repros' own output, and gives nothing away.
        telling = [parts.hostname] if "." in parts.hostname and not parts.hostname.startswith("127.") else []
        _hidden.update(dict.fromkeys((bare, *([parts.netloc] if ":" in parts.netloc else []), *telling), f"<{what}>"))
    return url


def remove_credentials(text: str) -> str:
    return _IN_URL.sub(lambda found: "" if found[0].endswith("@") else "****", text)


def redact(text: str) -> str:
    text = remove_credentials(text)
    for secret in sorted(_hidden, key=len, reverse=True):
        text = text.replace(secret, _hidden[secret])
    return text
