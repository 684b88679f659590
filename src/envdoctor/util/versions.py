"""Sort the values of an axis, and match a version that was read to one of them."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any, Literal

from packaging.version import InvalidVersion, Version

from envdoctor.util.units import UNLIMITED, parse_size

# Commits have the order "history": their ids cannot be sorted, and an axis lists them oldest first.
Order = Literal["version", "debian", "time", "size", "history"]
_MAX_VERSION_LENGTH = 200


def parse_timestamp(text: str) -> datetime:
    """Parse a date or a time as UTC. A date means the end of that day."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.combine(date.fromisoformat(text), time(23, 59, 59), UTC)
        if re.match(r"\d{4}-\d\d-\d\d[T ]", text):
            timestamp = datetime.fromisoformat(text)
            return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f'"{text}" is not a date. Write 2023-09-30 or 2023-09-30T12:00:00Z.')


def parse_version(text: str) -> Version:
    """Parse a version. A suffix from `git describe` or a distribution sorts just after the version itself."""
    try:
        return Version(text)
    except InvalidVersion:
        parts = re.fullmatch(r"(v?\d+(?:\.\d+)+(?:[-.]?(?:alpha|beta|rc|dev)[-.]?\d*)?)[-+~_]?(\w[\w.+~-]*)", text)
        if not parts:
            raise
        suffix = re.sub(r"[^A-Za-z0-9]+", ".", parts[2]).strip(".")
        return Version(f"{parts[1]}+{suffix}")


@lru_cache(maxsize=65536)
def sort_key(value: str, order: Order) -> Any | None:
    """Return the key to sort a value by, or None if the value has no place in the order."""
    if order == "history" or len(value) > _MAX_VERSION_LENGTH:
        return None
    try:
        if order == "time":
            return parse_timestamp(value)
        if order == "size":
            return math.inf if value == UNLIMITED else parse_size(value)
        if order == "debian":
            from debian.debian_support import NativeVersion

            return NativeVersion(value) if value[:1].isdigit() else None
        return parse_version(value)
    except ValueError:
        return None


def sort_values(values: Iterable[str], order: Order) -> list[str]:
    """Return the values that have a place in the order, oldest first."""
    keys = {value: key for value in values if (key := sort_key(value, order)) is not None}
    return sorted(keys, key=keys.__getitem__)


def is_same_version(one: str, other: str) -> bool:
    """Return whether two versions are equal, however they are spelled: `1.0` is `1.0.0`."""
    return one == other or (sort_key(one, "version") or 0) == sort_key(other, "version")


def minor_version(version: str) -> str:
    """Return the first two parts of a version: `3.12` for `3.12.4`."""
    return ".".join(version.split(".")[:2])


def extends_version(reading: str, value: str) -> bool:
    """Return whether the reading is the value, or the value with more parts: `7.3.0` extends `7.3`."""
    return reading == value or (reading.startswith(value) and reading[len(value)] in ".-+")


def match_value(reading: str, values: Iterable[str]) -> str | None:
    """Return the longest value that the reading equals or extends: `7.3.0` matches `7.3` rather than `7`."""
    return max((value for value in values if extends_version(reading, value)), key=len, default=None)
