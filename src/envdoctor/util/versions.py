"""The order of an axis's values, and how a reading finds its value."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any, Literal

from packaging.version import InvalidVersion, Version

Order = Literal["version", "debian", "time"]
_LONGEST_VERSION = 200


def parse_timestamp(text: str) -> datetime:
    """A UTC date or time. A date means its end."""
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return datetime.combine(date.fromisoformat(text), time(23, 59, 59), UTC)
        if re.match(r"\d{4}-\d\d-\d\d[T ]", text):
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f'"{text}" is not a date. Write 2023-09-30 or 2023-09-30T12:00:00Z.')


@lru_cache(maxsize=65536)
def sort_key(value: str, order: Order) -> Any | None:
    """Something that sorts as the value does, or None for a value with no order."""
    if len(value) > _LONGEST_VERSION:
        return None
    try:
        if order == "time":
            return parse_timestamp(value)
        if order == "debian":
            from debian.debian_support import NativeVersion

            return NativeVersion(value) if value[:1].isdigit() else None
        return _version(value)
    except ValueError:
        return None


def _version(value: str) -> Version:
    try:
        return Version(value)
    except InvalidVersion:
        # What `git describe` or a distribution appends sorts just after the version itself.
        parts = re.fullmatch(r"(v?\d+(?:\.\d+)+(?:[-.]?(?:alpha|beta|rc|dev)[-.]?\d*)?)[-+~_]?(\w[\w.+~-]*)", value)
        if not parts:
            raise
        return Version(f"{parts[1]}+{re.sub(r'[^A-Za-z0-9]+', '.', parts[2]).strip('.')}")


def sort_values(values: Iterable[str], order: Order) -> list[str]:
    """The values that have an order, oldest first."""
    ranks = {value: position for value in values if (position := sort_key(value, order)) is not None}
    return sorted(ranks, key=ranks.__getitem__)


def extends_version(reading: str, value: str) -> bool:
    return reading == value or (reading.startswith(value) and reading[len(value)] in ".-+")


def match_value(reading: str, values: Iterable[str]) -> str | None:
    """The longest value that the reading equals or extends: `7.3.0` is `7.3` rather than `7`."""
    return max((value for value in values if extends_version(reading, value)), key=len, default=None)
