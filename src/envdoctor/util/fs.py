"""Hash, decode, write, copy, remove and lock files. A lock holds against threads too, and ends with its process."""

import fcntl
import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

if TYPE_CHECKING:
    import tarfile

T = TypeVar("T")
PARTIAL_PREFIX = ".partial-"
log = logging.getLogger(__name__)

_QUIET_SECONDS = 30.0
_held_here: list[Path] = []
# Written once the folder is locked, so that a folder that is still being created is not taken for an abandoned one.
_SCRATCH_MARKER = ".envdoctor-scratch"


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


def extract_files(archive: "tarfile.TarFile", folder: Path) -> None:
    """Write an archive's files and folders. Debian 12's Python lacks the filter that makes `extractall` safe."""
    for entry in archive:
        path = Path(os.path.normpath(folder / entry.name))
        if not path.is_relative_to(folder) or not (entry.isfile() or entry.isdir()):
            raise ValueError(f"{entry.name} is not a file or folder inside the archive")
        (path if entry.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if content := archive.extractfile(entry):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o755 if entry.mode & 0o100 else 0o644)
            with suppress(OverflowError):
                os.utime(path, (entry.mtime, entry.mtime))  # Python compares it with the one in a .pyc file


def remove(path: Path) -> None:
    """Remove a file or a folder, if it exists."""
    if path.is_symlink() or path.is_file():
        path.unlink(missing_ok=True)
    elif path.exists():
        # TemporaryDirectory's can delete read-only folders, and the move frees the path in one step.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL_PREFIX) as trash:
            shutil.move(path, trash)


@contextmanager
def file_lock(file: Path, *, shared: bool = False, busy: Exception | None = None) -> Iterator[None]:
    """Lock `file` for the length of a `with` block. If it is locked already, wait, or raise `busy` if given."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a") as handle:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(handle, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if busy:
                raise busy from None
            # There is no time limit, since the holder may be building an environment under a limit of its own.
            notice = threading.Timer(_QUIET_SECONDS, _report_wait, [file])
            notice.daemon = True
            notice.start()
            try:
                fcntl.flock(handle, mode)
            finally:
                notice.cancel()
        _held_here.append(file)
        try:
            yield
        finally:
            _held_here.remove(file)


def _report_wait(file: Path) -> None:
    if file not in _held_here:
        log.info("Waiting for another envdoctor process, which has locked %s. If it is suspended, resume it.", file)


def lock_path(path: Path) -> AbstractContextManager[None]:
    """Lock `path` while it is created or changed, using a hidden lock file beside it."""
    return file_lock(path.with_name(f".{path.name}.lock"))


@contextmanager
def lock_folder(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Lock a folder without putting a file in it. Without `wait`, raise OSError if it is locked already."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Create a folder for the length of a `with` block. First remove those with this prefix whose run has ended."""
    for marker in list(parent.glob(f"{prefix}*/{_SCRATCH_MARKER}")):
        with suppress(OSError):
            if marker.parent.lstat().st_uid == os.getuid():
                with lock_folder(marker.parent, wait=False):
                    remove(marker.parent)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=prefix))
    with lock_folder(folder):
        try:
            (folder / _SCRATCH_MARKER).touch()
            yield folder
        finally:
            remove(folder)
