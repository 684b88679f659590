"""The settings under `machine`, and the one way in which each value is written."""

import re
from collections.abc import Callable

from envdoctor.errors import suggest
from envdoctor.util.sizes import UNLIMITED, format_size, parse_size

_MAX_UID = 2**31 - 1  # the most that Docker accepts
_MIN_SIZE = 4096


def _normalize_user(text: str) -> str:
    if text == "root":
        return "0"
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > _MAX_UID:
        raise ValueError(f'expected a numeric user id, such as 1000, or root, got "{text}".')
    return str(int(text))


def _normalize_count(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) < 1:
        raise ValueError(f'expected a whole number, 1 or more, got "{text}".')
    return str(int(text))


def _normalize_size(text: str) -> str:
    # A bare number is refused: it means KiB to ulimit, and bytes to Docker.
    amount = None if text.isdigit() else parse_size(text)
    if amount is None or amount < _MIN_SIZE:
        raise ValueError(f'expected a size of 4K or more with its unit, such as 512K or 64M, got "{text}".')
    return format_size(amount)


def _normalize_stack(text: str) -> str:
    return text if text == UNLIMITED else _normalize_size(text)


def _normalize_umask(text: str) -> str:
    if not re.fullmatch(r"0?[0-7]{1,3}", text):
        raise ValueError(f'expected an octal umask, such as 022 or 077, got "{text}".')
    return f"{int(text, 8):03o}"


def _normalize_locale(text: str) -> str:
    if not re.fullmatch(r"(C|POSIX|[a-z]{2,3}(_[A-Z]{2})?)(\.[A-Za-z0-9][A-Za-z0-9-]*)?(@[a-z]+)?", text):
        raise ValueError(f'expected a locale, such as C or de_DE.UTF-8, got "{text}".')
    return re.sub(r"(?i)\.utf-?8\b", ".UTF-8", text)


def _normalize_timezone(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][\w+-]*(/[A-Za-z][\w+-]*){0,2}", text, re.ASCII):
        raise ValueError(f'expected a time zone, such as UTC or Asia/Tokyo, got "{text}".')
    return text


# For each setting, the function that checks and normalizes a value, and a description.
SETTINGS: dict[str, tuple[Callable[[str], str], str]] = {
    "user": (_normalize_user, "The user id. It needs no passwd entry."),
    "cpus": (_normalize_count, "How many CPUs the repro may use."),
    "shm": (_normalize_size, "The size of /dev/shm, such as 64M."),
    "stack": (_normalize_stack, "The stack size limit, such as 1M, or unlimited."),
    "open_files": (_normalize_count, "The limit on open files."),
    "umask": (_normalize_umask, "An octal umask, such as 077."),
    "locale": (_normalize_locale, "A locale, such as de_DE.UTF-8."),
    "timezone": (_normalize_timezone, "A time zone, such as Asia/Tokyo."),
}
SIZE_SETTINGS = ("shm", "stack")


def normalize_setting(name: str, text: str) -> str:
    """Return a setting's value in its one spelling: `65536k` gives `64M`. Raise ValueError if it is not valid."""
    if name not in SETTINGS:
        raise ValueError(f'unknown machine setting "{name}". {suggest(name, SETTINGS)}')
    normalize, _ = SETTINGS[name]
    return normalize(text)
