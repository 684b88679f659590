"""Find the folders of a package index that is on this machine."""

import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from envdoctor.util.fs import decode_text


@cache
def find_index_folders(index: Path) -> tuple[Path, ...]:
    """Return the index and the folders that its pages link to. A mirror keeps its files beside `simple`."""
    linked = set()
    for page in index.glob("*/index.html"):
        for href in re.findall(r"""href=["']([^"'#]+)""", decode_text(page.read_bytes())):
            link = urlsplit(urljoin(page.as_uri(), href))
            if link.scheme == "file":
                linked.add(Path(unquote(link.path)).parent)
    outside = sorted(folder for folder in linked if not folder.is_relative_to(index) and folder.is_dir())
    # Some mirrors give each file a folder of its own, which would be thousands of mounts. So group them.
    groups: dict[tuple[str, ...], list[Path]] = {}
    for folder in outside:
        shared = len(Path(os.path.commonpath([index, folder])).parts)
        groups.setdefault(folder.parts[: shared + 1], []).append(folder)
    return (index, *(Path(os.path.commonpath(group)) for group in groups.values()))
