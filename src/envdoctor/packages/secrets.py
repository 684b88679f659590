"""Keep credentials out of logs and results."""

import re
from urllib.parse import unquote, urlsplit

_IN_URL = re.compile(r"(?<=://)[^/\s\"'@]{1,4096}(?:@[^/\s\"'@]{1,256})?@|(?<=/t/)[\w-]{20,256}(?=/)")
_SHORTEST_SECRET = 4
_known: set[str] = set()


def note_secret(secret: str | None) -> None:
    if secret and len(secret) >= _SHORTEST_SECRET:
        _known.update((secret, unquote(secret)))


def note_url(url: str) -> str:
    """A lone user name is a token."""
    parts = urlsplit(url)
    note_secret(parts.password or parts.username)
    return url


def without_credentials(text: str) -> str:
    return _IN_URL.sub(lambda found: "" if found[0].endswith("@") else "****", text)


def redact(text: str) -> str:
    text = without_credentials(text)
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "****")
    return text
