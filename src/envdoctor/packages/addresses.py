"""Check the addresses in the user's settings."""

from urllib.parse import urlsplit

from envdoctor.errors import Unavailable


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
