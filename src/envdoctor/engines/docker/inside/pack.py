"""Put some of an image's files in an archive."""

import os
import tarfile
from collections.abc import Iterator
from itertools import chain
from typing import Any

from envdoctor.supervisor.tracing import owners


def pack_paths(paths: list[str], target: str) -> dict[str, Any]:
    """Archive the files, and all files in the folders. A link is stored as its file. Describe the single files."""
    with tarfile.open(target, "w", dereference=True) as archive:
        for file in dict.fromkeys(chain.from_iterable(map(_list_files, paths))):
            archive.add(file, file.lstrip("/"))
    real_paths = {path: os.path.realpath(path) for path in paths if os.path.isfile(path)}
    return {path: {"real_path": real, "owner": owners.find_owner(real)} for path, real in real_paths.items()}


def _list_files(path: str) -> Iterator[str]:
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return filter(os.path.isfile, [path, *inside])
