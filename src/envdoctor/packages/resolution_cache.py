"""What an index said, kept for an hour so that a repeat run asks nothing."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from envdoctor.errors import BuildFailed, Uninstallable
from envdoctor.settings import Settings
from envdoctor.util.file_lock import lock_path
from envdoctor.util.fs import atomic_write, content_hash

T = TypeVar("T")
HOUR = 3600
_REFUSALS = {kind.__name__: kind for kind in (Uninstallable, BuildFailed)}


class _Stored(msgspec.Struct):
    at: float
    value: Any = None
    refusal: tuple[str, str, str] | None = None


class ResolutionCache:
    """A refusal is an answer too. An outage is none, and is never kept."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache / "answers"
        self._oldest = time.time() - (0 if settings.refresh else HOUR)

    def get_or_compute(self, question: object, kind: type[T], find: Callable[[], T], *, forever: bool = False) -> T:
        """`forever` is for facts that cannot change, such as what an image holds."""
        path = self._path(question)
        stored = self._fresh(path, forever)
        if stored is None:
            with lock_path(path):
                stored = self._fresh(path, forever) or self._find(path, find)
        if stored.refusal:
            raise _REFUSALS[stored.refusal[0]](*stored.refusal[1:])
        return msgspec.convert(stored.value, kind)

    def build_unless_refused(self, question: object, make: Callable[[], T]) -> T:
        """Make something again, unless making it was refused a short while ago."""
        path = self._path(question)
        stored = self._fresh(path, forever=False)
        if stored and stored.refusal:
            raise _REFUSALS[stored.refusal[0]](*stored.refusal[1:])
        try:
            return make()
        except (Uninstallable, BuildFailed) as refusal:
            self._keep_refusal(path, refusal)
            raise

    def last(self, question: object, kind: type[T]) -> T | None:
        """The latest answer, however old."""
        stored = self._fresh(self._path(question), forever=True)
        return msgspec.convert(stored.value, kind) if stored and not stored.refusal else None

    def _path(self, question: object) -> Path:
        return self._folder / f"{content_hash(question)}.json"

    def _fresh(self, path: Path, forever: bool) -> _Stored | None:
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        return stored if stored.at >= self._oldest or (forever and not stored.refusal) else None

    def _find(self, path: Path, find: Callable[[], object]) -> _Stored:
        try:
            value = msgspec.to_builtins(find())
        except (Uninstallable, BuildFailed) as refusal:
            return self._keep_refusal(path, refusal)
        return self._keep(path, _Stored(time.time(), value))

    def _keep_refusal(self, path: Path, refusal: Uninstallable | BuildFailed) -> _Stored:
        return self._keep(path, _Stored(time.time(), refusal=(type(refusal).__name__, refusal.summary, refusal.log)))

    def _keep(self, path: Path, stored: _Stored) -> _Stored:
        atomic_write(path, msgspec.json.encode(stored))
        return stored
