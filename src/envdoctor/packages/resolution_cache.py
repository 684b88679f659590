"""Cache what an index answered for an hour, so that a repeated run makes no requests."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from envdoctor.errors import BuildFailed, Uninstallable
from envdoctor.settings import Settings
from envdoctor.util.fs import atomic_write, content_hash, lock_path, read_json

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
        entry = self._read_or_refuse(key, forever)
        if entry is None:
            with lock_path(self._path(key)):
                entry = self._read_or_refuse(key, forever) or self.store(key, self._call(key, compute))
        return msgspec.convert(entry.value, value_type)

    def build_unless_refused(self, key: object, build: Callable[[], T]) -> T:
        """Call `build`, unless it was refused within the last hour. Only a refusal is cached."""
        self._read_or_refuse(key, forever=False)
        return self._call(key, build)

    def store(self, key: object, value: object, refusal: tuple[str, str, str] | None = None) -> _Entry:
        """Cache a value, in place of an earlier one."""
        entry = _Entry(time.time(), msgspec.to_builtins(value), refusal)
        atomic_write(self._path(key), msgspec.json.encode(entry))
        return entry

    def last(self, key: object, value_type: type[T]) -> T | None:
        """Return the cached value however old it is, or None."""
        entry = read_json(self._path(key), _Entry)
        return msgspec.convert(entry.value, value_type) if entry and not entry.refusal else None

    def _path(self, key: object) -> Path:
        return self._folder / f"{content_hash(key)}.json"

    def _read_or_refuse(self, key: object, forever: bool) -> _Entry | None:
        """Return the entry, or None if it is missing, damaged or too old. Raise it if it is a recent refusal."""
        entry = read_json(self._path(key), _Entry)
        if not entry or (entry.at < self._fresh_since and (entry.refusal or not forever)):
            return None
        if entry.refusal:
            raise _REFUSAL_TYPES[entry.refusal[0]](*entry.refusal[1:])
        return entry

    def _call(self, key: object, work: Callable[[], T]) -> T:
        """Return what `work` returns. If it is refused, cache that."""
        try:
            return work()
        except (Uninstallable, BuildFailed) as refusal:
            self.store(key, None, (type(refusal).__name__, refusal.summary, refusal.log))
            raise
