"""The files that recipes name, kept by content: local ones, downloads and git checkouts."""

import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.local_files import hash_path, walk_files
from envdoctor.matrix.recipe import FileRef
from envdoctor.packages import git, network
from envdoctor.packages.resolution_cache import ResolutionCache
from envdoctor.packages.secrets import redact, register_url, remove_credentials
from envdoctor.settings import Settings
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import PARTIAL_PREFIX, content_hash, file_sha256, remove


class FileCache:
    """A run works from copies, so editing a repro in mid-run cannot put a result under the wrong digest."""

    def __init__(self, settings: Settings, answers: ResolutionCache) -> None:
        self._settings = settings
        self._answers = answers
        self._served: set[Path] = set()
        self._outages: dict[FileRef, Unavailable] = {}

    def add_local(self, folder: Path, files: Iterable[FileRef]) -> None:
        for file in set(files):
            self._made(self._local(file), lambda target, file=file: _copy(folder / str(file.path), target, file))  # type: ignore[misc]

    def has(self, file: FileRef) -> bool:
        return self._local(file).exists()

    def pack(self, file: FileRef) -> bytes:
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            archive.add(self._local(file), "content", filter=_without_owner)
        return buffer.getvalue()

    def unpack(self, file: FileRef, packed: bytes) -> None:
        def extract(target: Path) -> None:
            with (
                tempfile.TemporaryDirectory(dir=target.parent) as folder,
                tarfile.open(fileobj=io.BytesIO(packed)) as archive,
            ):
                archive.extractall(folder, filter="data")
                _copy(Path(folder, "content"), target, file)

        self._made(self._local(file), extract)

    def pinned(self, file: FileRef) -> FileRef:
        """A git ref as the commit that it names now."""
        if not file.git or git.COMMIT.fullmatch(str(file.ref)):
            return file
        remote, ref = register_url(file.git), str(file.ref)
        question = ("git", remove_credentials(remote), ref)
        if self._forbidden(remote):
            if commit := self._answers.last(question, str):
                return FileRef(git=remote, ref=commit)
            raise _not_contacted(remote)
        return FileRef(git=remote, ref=self._answers.get_or_compute(question, str, lambda: git.commit_of(remote, ref)))

    def path(self, file: FileRef) -> Path:
        """Where the content is, after fetching it if need be. A git ref must be pinned."""
        if file.digest:
            if not self.has(file):
                raise Unavailable(f'"{file.path}" is not on this machine')
            return self._local(file)
        if file in self._outages:
            raise Unavailable(self._outages[file].summary, self._outages[file].log)
        try:
            return self._checkout(file) if file.git else self._download(file)
        except Unavailable as outage:
            self._outages[file] = outage  # for this run only: one wait for a dead server, not one a cell
            raise

    def _local(self, file: FileRef) -> Path:
        return self._settings.cache / "inputs" / str(file.digest)

    def _checkout(self, file: FileRef) -> Path:
        def fetch(target: Path) -> None:
            if self._forbidden(str(file.git)):
                raise _not_contacted(str(file.git))
            git.check_out(str(file.git), str(file.ref), target)

        return self._made(self._settings.cache / "packages" / "git" / content_hash(file.ref), fetch)

    def _download(self, file: FileRef) -> Path:
        url, sha256 = register_url(str(file.url)), str(file.sha256)

        def fetch(target: Path) -> None:
            offered = self._settings.downloads / sha256 if self._settings.downloads else None
            if offered and offered.is_file() and file_sha256(offered) == sha256:
                shutil.copyfile(offered, target)
                return
            if self._forbidden(url):
                raise _not_contacted(url)
            network.download(url, target)
            if (found := file_sha256(target)) != sha256:
                raise Unavailable(redact(f"{url} gave a file with SHA-256 {found}, and the matrix says {sha256}"))

        return self._made(self._settings.cache / "packages" / "downloads" / sha256, fetch)

    def _forbidden(self, remote: str) -> bool:
        return self._settings.no_download and not remote.startswith(("/", "file:"))

    def _made(self, path: Path, make: Callable[[Path], None]) -> Path:
        if path not in self._served:
            with lock_path(path):
                if not path.exists():
                    # A name of its own, since the git of a run just killed may still be writing to the last one.
                    for stale in list(path.parent.glob(f"{PARTIAL_PREFIX}{path.name}-*")):
                        with suppress(OSError):
                            remove(stale)
                    partial = path.with_name(f"{PARTIAL_PREFIX}{path.name}-{os.urandom(4).hex()}")
                    try:
                        make(partial)
                        partial.rename(path)
                    finally:
                        remove(partial)
            self._served.add(path)
        return path


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    # A deep copy would take in the open archive, which Python 3.12 cannot copy.
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def _not_contacted(url: str) -> Unavailable:
    return Unavailable(redact(f"{url} was not fetched, since downloads are turned off (--no-download)"))


def _copy(source: Path, target: Path, file: FileRef) -> None:
    for path in [source, *(walk_files(source) if source.is_dir() else ())]:
        copy = target / path.relative_to(source)
        if path.is_dir():
            copy.mkdir()
        else:
            shutil.copy2(path, copy)
            copy.chmod(0o755 if os.access(path, os.X_OK) else 0o644)
    if hash_path(target) != file.digest:
        raise SetupError(f'"{file.path}" changed while it was being read. Run again.')
