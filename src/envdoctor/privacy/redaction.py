"""Keep the secrets and private addresses that this process knows of out of every text that it writes."""

import re
from urllib.parse import unquote, urlsplit

from envdoctor.errors import Unavailable
from envdoctor.privacy.urls import clean_urls, list_unknown_parameters, remove_credentials
from envdoctor.privacy.words import MASK

_MIN_SECRET_LENGTH = 4
# A shorter secret is hidden only as a whole word, since it could be a part of any other.
LONG_SECRET = 8
_PUBLIC_HOSTS = ("pypi.org", "conda.anaconda.org")
# The endings of names that exist only inside a network.
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".corp", ".lan")
# What to hide, and what to show in its place.
_replacements: dict[str, str] = {}
_revealed: set[str] = set()


def register_secret(secret: str | None, replacement: str = MASK) -> None:
    """Make `redact` hide a secret."""
    if secret and len(secret) >= _MIN_SECRET_LENGTH:
        _replacements.update(dict.fromkeys((secret, unquote(secret)), replacement))


def reveal(text: str) -> None:
    """Make `redact` leave a text as it is, because the answer needs it and it is no secret."""
    _revealed.add(text)


def check_address(url: str, owner: str) -> str:
    """Return a URL from the user's settings, or raise Unavailable. It may hold a password, so it is not quoted."""
    try:
        parts = urlsplit(url)
        if parts.scheme == "file" or (parts.scheme and parts.hostname and parts.port != 0 and " #" not in url):
            return url
    except ValueError:
        pass
    raise Unavailable(
        f"The address of {owner} is not a URL such as http://HOST:PORT. "
        "Leave out quotes and comments, and escape any / ? or # in a password."
    )


def register_url(url: str) -> str:
    """Make `redact` hide the secrets of a URL wherever they appear, and return the URL."""
    parts = urlsplit(url)
    register_secret(parts.password or parts.username)  # a user name with no password is a token
    for name, value in list_unknown_parameters(url):
        register_secret(name + value, name + MASK)
        if len(value) >= LONG_SECRET:
            register_secret(value)
    return url


def register_private_address(url: str, label: str) -> str:
    """Make `redact` show a private address as `<label>`, and return the URL.

    The name of a private host, and any token in its path, must not reach a published page.
    """
    bare = remove_credentials(register_url(url)).rstrip("/")
    parts = urlsplit(bare)
    if not parts.hostname or parts.hostname in _PUBLIC_HOSTS:
        return url
    _replacements[bare] = f"<{label}>"
    if ":" in parts.netloc:
        _replacements[parts.netloc] = f"<{label}>"
    # A name such as localhost or 127.0.0.1 is not private, and appears in the output of repros.
    if "." in parts.hostname and not parts.hostname.startswith("127."):
        _replacements[parts.hostname] = f"<{label}>"
    return url


def redact(text: str) -> str:
    """Return a text as it may be shown: with clean URLs, and without the registered secrets and addresses."""
    return clean_urls(hide_registered(remove_credentials(text)))


def hide_registered(text: str) -> str:
    """Replace the registered secrets and addresses in a text."""
    found = {secret for secret in list(_replacements) if secret in text}
    if not found:
        return text
    found.update(shown for shown in list(_revealed) if shown in text)
    patterns = [
        re.escape(secret) if len(secret) >= LONG_SECRET else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        for secret in sorted(found, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda hit: hit[0] if hit[0] in _revealed else _replacements[hit[0]], text)


def is_public(url: str) -> bool:
    """Return whether anyone could use the address: it is no folder, private network, mirror or secret."""
    from ipaddress import ip_address

    bare = remove_credentials(url)
    if redact(bare) != bare or any(mark in bare for mark in ("${", "<", MASK)):
        return False
    host = urlsplit(bare).hostname or ""
    try:
        return ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_DOMAINS)
