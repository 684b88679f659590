"""Keep the addresses and folders of the measuring machine out of an export."""

import re
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from envdoctor.packages.secrets import redact, remove_credentials

_FOLDERS = {
    r"/[^\s\"'():=]*/environments/[0-9a-f]{20}": "<environment>",
    r"/[^\s\"'():=]*/packages/(?:uv|conda|git|downloads)\b": "<cache>",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}/work\b": ".",
    r"(?:/[^\s\"'():=]*)?/envdoctor-[0-9a-f]{12}": "<scratch>",
}
# The endings of names that exist only inside a network.
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".corp", ".lan")


def is_public(url: str) -> bool:
    """Return whether anyone could use the address: it is no folder, private network, mirror or secret."""
    bare = remove_credentials(url)
    if redact(bare) != bare or re.search(r"\$\{|<|\*\*\*\*", bare):
        return False
    host = urlsplit(bare).hostname or ""
    try:
        return ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_DOMAINS)


def hide_folders(text: str, cache: Path) -> str:
    """Return a log or a stack with short names in place of the folders of the cache, the attempt and the user."""
    text = text.replace(f"{cache.absolute()}/", "/<cache>/")  # it may have spaces, which the patterns stop at
    for pattern, name in _FOLDERS.items():
        text = re.sub(pattern, name, text)
    text = text.replace("/<cache>/", "<cache>/")
    return re.sub(rf"(?<![\w.>/-]){re.escape(str(Path.home()))}/", "~/", text)
