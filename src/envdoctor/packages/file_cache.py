"""Cache the files that recipes name, by their content: local files, downloads and git checkouts."""

import functools
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.git_history import write_history
from envdoctor.matrix.local_files import hash_path, list_file_names, walk_files
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages import git, network
from envdoctor.packages.apt.contents import LibraryIndex
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.privacy.files import list_ignored
from envdoctor.privacy.redaction import redact, register_url, remove_credentials
from envdoctor.settings import Settings
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, extract_files, file_sha256, lock_path, remove
from envdoctor.util.text import escape_bytes


class FileCache:
    """Copies of the files that recipes name.

    A run works from the copies, so editing a repro during a run cannot store a result under the wrong digest.
    """

    def __init__(self, settings: Settings, resolutions: ResolutionCache) -> None:
        self._settings = settings
        self._resolutions = resolutions
        self.libraries = LibraryIndex(resolutions)
        self._ready: set[Path] = set()
        self._own: set[FileRef] = set()
        self._outages: dict[FileRef, Unavailable] = {}

    def add_local(self, folder: Path, files: Iterable[FileRef]) -> None:
        """Copy local files into the cache. Their paths are relative to `folder`."""
        for file in set(files):
            self._get_or_create(self._local_path(file), functools.partial(_copy, file, folder / str(file.path)))

    def add_own(self, folder: Path, files: Iterable[FileRef]) -> None:
        """Copy the user's files into the cache, and record what a folder's copy cannot show: what git ignores in it."""
        for file in set(files) - self._own:
            self.add_local(folder, [file])
            self._own.add(file)
            source = folder / str(file.path)
            if source.is_dir():
                ignored = list_ignored(source, list_file_names(self._local_path(file)))
                self._resolutions.store(
                    ("ignored", file.digest), {escape_bytes(name): why for name, why in ignored.items()}
                )

    def read_ignored(self, file: FileRef) -> dict[str, str] | None:
        """Return what `add_own` recorded for a folder: the reason for each file that must not leave."""
        return self._resolutions.last(("ignored", file.digest), dict[str, str])

    def has(self, file: FileRef) -> bool:
        """Return whether a local file is in the cache."""
        return self._local_path(file).exists()

    def pack(self, file: FileRef) -> bytes:
        """Return a cached local file or folder as a .tar.gz, to store it or send it to another machine."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            archive.add(self._local_path(file), "content", filter=_without_owner)
        return buffer.getvalue()

    def unpack(self, file: FileRef, packed: bytes) -> None:
        """Add what `pack` returned to the cache."""

        def extract(target: Path) -> None:
            with (
                tempfile.TemporaryDirectory(dir=target.parent) as folder,
                tarfile.open(fileobj=io.BytesIO(packed)) as archive,
            ):
                extract_files(archive, Path(folder))
                _copy(replace(file, is_history=False), Path(folder, "content"), target)  # a history is already written

        self._get_or_create(self._local_path(file), extract)

    def pin_git_ref(self, file: FileRef) -> FileRef:
        """Return the file with its git ref replaced by the commit that the ref names now."""
        if not file.git or git.COMMIT.fullmatch(str(file.ref)):
            return file
        remote, ref = register_url(file.git), str(file.ref)
        if git.is_local(remote):  # cheap to ask, and a branch may have moved a moment ago
            return replace(file, ref=git.resolve_ref(remote, ref))
        key = ("git", remove_credentials(remote), ref)
        if self._settings.no_download and (commit := self._resolutions.last(key, str)):
            return replace(file, ref=commit)
        self._check_may_fetch(remote)
        commit = self._resolutions.get_or_compute(key, str, lambda: git.resolve_ref(remote, ref))
        return replace(file, ref=commit)

    def path(self, file: FileRef) -> Path:
        """Return the path of the cached content, and fetch it first if needed. A git ref must be pinned."""
        if file.digest:
            if not self.has(file):
                raise Unavailable(f'"{file.path}" is not on this machine')
            return self._local_path(file)
        if file in self._outages:
            raise Unavailable(self._outages[file].summary, self._outages[file].log)
        try:
            return self._check_out(file) if file.git else self._download(file)
        except Unavailable as outage:
            self._outages[file] = outage  # so that a run waits for a dead server once, not once per cell
            raise

    def _local_path(self, file: FileRef) -> Path:
        return self._settings.cache / "inputs" / str(file.digest)

    def _check_out(self, file: FileRef) -> Path:
        def fetch(target: Path) -> None:
            self._check_may_fetch(str(file.git))
            git.check_out(str(file.git), str(file.ref), target, submodules=file.submodules)

        return self._get_or_create(self._settings.cache / "packages" / "git" / content_hash(file.content_id), fetch)

    def _download(self, file: FileRef) -> Path:
        url, sha256 = register_url(str(file.url)), str(file.sha256)

        def fetch(target: Path) -> None:
            provided = self._settings.downloads / sha256 if self._settings.downloads else None
            if provided and provided.is_file() and file_sha256(provided) == sha256:
                shutil.copyfile(provided, target)
                return
            self._check_may_fetch(url)
            network.download(url, target)
            found = file_sha256(target)
            if found != sha256:
                raise Unavailable(redact(f"{url} gave a file with SHA-256 {found}, and the matrix says {sha256}"))

        return self._get_or_create(self._settings.cache / "packages" / "downloads" / sha256, fetch)

    def _check_may_fetch(self, url: str) -> None:
        """Raise Unavailable if --no-download forbids contacting a server."""
        if self._settings.no_download and not git.is_local(url):
            raise Unavailable(redact(f"{url} was not fetched, since downloads are turned off (--no-download)"))

    def _get_or_create(self, path: Path, create: Callable[[Path], None]) -> Path:
        """Return `path`. If it is missing, `create` writes it under another name first, so it is never incomplete."""
        if path not in self._ready:
            with lock_path(path):
                if not path.exists():
                    # Use a new name: the git of a run that was just killed may still write to the old one.
                    for stale in list(path.parent.glob(f"{PARTIAL_PREFIX}{path.name}-*")):
                        with suppress(OSError):
                            remove(stale)
                    partial = path.with_name(f"{PARTIAL_PREFIX}{path.name}-{os.urandom(4).hex()}")
                    try:
                        create(partial)
                        partial.rename(path)
                    finally:
                        remove(partial)
            self._ready.add(path)
        return path


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def _copy(file: FileRef, source: Path, target: Path) -> None:
    """Copy a file, a folder or a project's history, and raise if the copy does not have the expected digest."""
    if file.is_history:
        write_history(source, target)
    else:
        for path in [source, *(walk_files(source) if source.is_dir() else ())]:
            copy = target / path.relative_to(source)
            if path.is_dir():
                copy.mkdir()
            else:
                shutil.copy2(path, copy)
                copy.chmod(0o755 if os.access(path, os.X_OK) else 0o644)
    if hash_path(target) != file.digest:
        raise SetupError(f'"{file.path}" changed while it was being read. Run again.')
