"""Hash, decode, write, copy and remove files."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")
PARTIAL_PREFIX = ".partial-"


def content_hash(*parts: object) -> str:
    """Return a short hash of plain data that is the same in every run."""
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()[:20]


def is_named_by_hash(path: Path) -> bool:
    """Return whether a file has a name that envdoctor gives by content, and that no user would choose."""
    return bool(re.fullmatch(r"[0-9a-f]{20}", path.stem))


def file_sha256(path: Path) -> str:
    """Return a file's SHA-256 in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def decode_text(data: bytes) -> str:
    """Decode a text file: as UTF-8, or as its byte order mark says."""
    return data.decode(json.detect_encoding(data), errors="replace")


def read_json(path: Path, kind: type[T]) -> T | None:
    """Return what a file holds, or None if it is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, RecursionError):
        return None


def atomic_write(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Write a file so that readers see all of the old content or all of the new.

    With `durable`, this is also true after a power cut.
    """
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
    """Copy a file or a folder. Symbolic links inside a folder stay links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(source, target)


def remove(path: Path) -> None:
    """Remove a file or a folder, if it exists."""
    if path.is_symlink() or path.is_file():
        path.unlink(missing_ok=True)
    elif path.exists():
        # TemporaryDirectory's can delete read-only folders, and the move frees the path in one step.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as trash:
            shutil.move(path, trash)
