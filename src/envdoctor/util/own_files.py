"""Replace only the files that envdoctor wrote, and that nobody has changed since.

Each such file ends with a comment that holds a hash of the rest. Unlike a list of hashes beside the files, it stays
true when a site is copied, merged or interrupted.
"""

import hashlib
import logging
import re
from pathlib import Path

from envdoctor.util.fs import atomic_write

log = logging.getLogger(__name__)

# Marks a folder with a site or a diagnosis.
SITE_MARKER = ".envdoctor-site"
SITE_FILES = ("index.html", "index.json", "site.json", "feed.xml")

_MAX_BYTES = 256 << 20
_STAMP = re.compile(rb"(?:<!--|#) Written by envdoctor, ([0-9a-f]{16})(?: -->)?\n")
# JSON has no comments, and the first two releases wrote no stamp.
_UNSTAMPED = re.compile(
    rb'\A\{"matrices":\[.*\]\}\n\Z|\A\{"(?:url|id)":"[^"]*"\}\Z'
    rb'|<span class="logo"></span>envdoctor|<author><name>envdoctor</name>|<clipPath id="corners">'
    rb'|<testsuites name="envdoctor"|\A## .*\n\n\*\*.*configuration.*\*\*'
)
# A page that has this was stamped, even if its editor has removed the stamp.
_STAMPED_PAGE = b'<meta name="generator" content="envdoctor">'


def add_stamp(name: str, text: str) -> bytes:
    """Return a file's content with its stamp. `name` says how a comment is written."""
    content = (text if text.endswith("\n") else f"{text}\n").encode(errors="replace")
    comment = "# {}\n" if name.endswith((".yaml", "Dockerfile")) else "<!-- {} -->\n"
    return content + comment.format(f"Written by envdoctor, {_hash(content)}").encode()


def is_replaceable(path: Path) -> bool:
    """Return whether nothing would be lost with a file: it is missing, empty, or as envdoctor wrote it."""
    if not path.exists():
        return True
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return False
    content = path.read_bytes().replace(b"\r\n", b"\n")  # git may have changed the line ends
    last_line = content.rfind(b"\n", 0, -1) + 1
    stamp = _STAMP.fullmatch(content, last_line)
    if stamp:
        return stamp[1].decode() == _hash(content[:last_line])
    was_stamped = _STAMPED_PAGE in content or _STAMP.search(content)
    return not content or (not was_stamped and bool(_UNSTAMPED.search(content)))


def write_own(path: Path, content: str | bytes) -> None:
    """Write a file atomically, with a stamp if it is text. Leave it as it is, with a warning, if it is the user's."""
    if is_replaceable(path):
        atomic_write(path, add_stamp(path.name, content) if isinstance(content, str) else content)
    else:
        log.warning("%s is not as envdoctor wrote it, so it is not updated. To have it written again, delete it.", path)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]
