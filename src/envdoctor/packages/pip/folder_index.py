"""A package index that is a folder of this machine."""

import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from envdoctor.util.fs import decode_text


@cache
def folders_read_by(index: Path) -> tuple[Path, ...]:
    """The index, and the folders that its pages link to: a mirror keeps its files beside `simple`, not in it."""
    links = (
        urlsplit(urljoin(page.as_uri(), href))
        for page in index.glob("*/index.html")
        for href in re.findall(r"""href=["']([^"'#]+)""", decode_text(page.read_bytes()))
    )
    linked = {Path(unquote(link.path)).parent for link in links if link.scheme == "file"}
    outside = sorted(folder for folder in linked if not folder.is_relative_to(index) and folder.is_dir())
    # Some mirrors give each file a folder of its own, which would be thousands of mounts.
    groups: dict[tuple[str, ...], list[Path]] = {}
    for folder in outside:
        shared = len(Path(os.path.commonpath([index, folder])).parts)
        groups.setdefault(folder.parts[: shared + 1], []).append(folder)
    return (index, *(Path(os.path.commonpath(group)) for group in groups.values()))
