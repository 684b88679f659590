"""Files that are whole or absent, and names that follow from content."""

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import msgspec

PARTIAL_PREFIX = ".partial-"


def content_hash(*parts: object) -> str:
    """A stable name for plain data."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:20]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def decode_text(data: bytes) -> str:
    """Text as editors and shells save it: UTF-8, or what its byte order mark says."""
    return data.decode(json.detect_encoding(data), errors="replace")


def atomic_write(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Readers see the old file or the new one. `durable` makes that hold through a power cut too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PREFIX + os.urandom(16).hex())
    try:
        with partial.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def copy(source: Path, target: Path) -> None:
    """A file or a tree, with its links as links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target)


def remove(path: Path) -> None:
    """Remove a file or a tree, if it is there."""
    if path.is_symlink() or path.is_file():
        path.unlink(missing_ok=True)
    elif path.exists():
        # TemporaryDirectory's clean-up gets past read-only folders, and the move makes the tree vanish at once.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as doomed:
            shutil.move(path, doomed)
