"""Cache what an index answered for an hour, so that a repeated run makes no requests."""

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
MAX_AGE_SECONDS = 3600
_REFUSAL_TYPES = {error.__name__: error for error in (Uninstallable, BuildFailed)}


class _Entry(msgspec.Struct):
    """A cached value, or a refusal as its class name, summary and log. `at` is when it was written."""

    at: float
    value: Any = None
    refusal: tuple[str, str, str] | None = None


class ResolutionCache:
    """Answers from indexes, by key. A refusal is cached like any other answer. An outage is never cached."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.cache / "answers"
        self._fresh_since = time.time() - (0 if settings.refresh else MAX_AGE_SECONDS)

    def get_or_compute(self, key: object, value_type: type[T], compute: Callable[[], T], *, forever: bool = False) -> T:
        """Return the cached value, or compute and cache it. A cached refusal is raised again.

        `forever` is for facts that cannot change, such as what an image contains.
        """
        path = self._path(key)
        entry = self._read_entry(path, forever)
        if entry is None:
            with lock_path(path):
                entry = self._read_entry(path, forever) or self._compute_entry(path, compute)
        if entry.refusal:
            raise _REFUSAL_TYPES[entry.refusal[0]](*entry.refusal[1:])
        return msgspec.convert(entry.value, value_type)

    def build_unless_refused(self, key: object, build: Callable[[], T]) -> T:
        """Call `build`, unless it was refused within the last hour. Only a refusal is cached."""
        path = self._path(key)
        entry = self._read_entry(path, forever=False)
        if entry and entry.refusal:
            raise _REFUSAL_TYPES[entry.refusal[0]](*entry.refusal[1:])
        try:
            return build()
        except (Uninstallable, BuildFailed) as refusal:
            self._write_refusal(path, refusal)
            raise

    def store(self, key: object, value: object) -> None:
        """Cache a value, in place of an earlier one."""
        self._compute_entry(self._path(key), lambda: value)

    def last(self, key: object, value_type: type[T]) -> T | None:
        """Return the cached value however old it is, or None."""
        entry = self._read_entry(self._path(key), forever=True)
        return msgspec.convert(entry.value, value_type) if entry and not entry.refusal else None

    def _path(self, key: object) -> Path:
        return self._folder / f"{content_hash(key)}.json"

    def _read_entry(self, path: Path, forever: bool) -> _Entry | None:
        """Return the entry, or None if it is missing, damaged or too old."""
        try:
            entry = msgspec.json.decode(path.read_bytes(), type=_Entry)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        if entry.at >= self._fresh_since or (forever and not entry.refusal):
            return entry
        return None

    def _compute_entry(self, path: Path, compute: Callable[[], object]) -> _Entry:
        try:
            value = msgspec.to_builtins(compute())
        except (Uninstallable, BuildFailed) as refusal:
            return self._write_refusal(path, refusal)
        return self._write_entry(path, _Entry(time.time(), value))

    def _write_refusal(self, path: Path, refusal: Uninstallable | BuildFailed) -> _Entry:
        return self._write_entry(
            path, _Entry(time.time(), refusal=(type(refusal).__name__, refusal.summary, refusal.log))
        )

    def _write_entry(self, path: Path, entry: _Entry) -> _Entry:
        atomic_write(path, msgspec.json.encode(entry))
        return entry
