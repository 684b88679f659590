"""Keep credentials, and the addresses in the user's settings, out of logs and results."""

import re
from urllib.parse import unquote, urlsplit

from envdoctor.errors import Unavailable

_CREDENTIALS_IN_URL = re.compile(r"(?<=://)[^/\s\"'@]{1,4096}(?:@[^/\s\"'@]{1,256})?@|(?<=/t/)[\w-]{20,256}(?=/)")
_MIN_SECRET_LENGTH = 4
_PUBLIC_HOSTS = ("pypi.org", "conda.anaconda.org")
# What to hide, and what to show in its place.
_replacements: dict[str, str] = {}


def register_secret(secret: str | None) -> None:
    """Make `redact` hide a secret."""
    if secret and len(secret) >= _MIN_SECRET_LENGTH:
        _replacements.update(dict.fromkeys((secret, unquote(secret)), "****"))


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
    """Make `redact` hide the password of a URL, and return the URL. A user name with no password is a token."""
    parts = urlsplit(url)
    register_secret(parts.password or parts.username)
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


def remove_credentials(text: str) -> str:
    """Remove user names, passwords and conda tokens from the URLs in a text."""
    return _CREDENTIALS_IN_URL.sub(lambda found: "" if found[0].endswith("@") else "****", text)


def redact(text: str) -> str:
    """Remove credentials, and all registered secrets and private addresses, from a text."""
    text = remove_credentials(text)
    for secret in sorted(_replacements, key=len, reverse=True):
        text = text.replace(secret, _replacements[secret])
    return text
