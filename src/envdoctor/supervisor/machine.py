"""Read the machine settings of this process. Attempts, `check` and `snapshot` all use this one reader.

Values are spelled as under a recipe's `machine` key.
"""

import locale
import os
import re
import resource
from collections.abc import Mapping
from contextlib import suppress

SHM = "/dev/shm"
SIZE_UNITS = {"T": 1 << 40, "G": 1 << 30, "M": 1 << 20, "K": 1 << 10}
_ZONES = "/usr/share/zoneinfo"
_ZONE_RULE = re.compile(r"([A-Za-z]{3,}|<.+>)[+-]?\d")
_UTF8 = re.compile(r"(?i)\.utf-?8\b")


def read_settings() -> dict[str, str]:
    """Return the settings by name. One that this system does not have is left out."""
    settings = {"user": str(os.geteuid())}
    if hasattr(os, "sched_getaffinity"):
        settings["cpus"] = str(len(os.sched_getaffinity(0)))
    with suppress(OSError):
        space = os.statvfs(SHM)
        if space.f_blocks:
            settings["shm"] = _format_size(space.f_blocks * space.f_frsize)
    stack, _ = resource.getrlimit(resource.RLIMIT_STACK)
    settings["stack"] = "unlimited" if stack == resource.RLIM_INFINITY else _format_size(stack)
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if open_files != resource.RLIM_INFINITY:
        settings["open_files"] = str(open_files)
    # The umask can be read only by setting it.
    umask = os.umask(0o022)
    os.umask(umask)
    settings["umask"] = f"{umask:03o}"
    settings["locale"] = _read_locale()
    settings["timezone"] = _read_timezone()
    return settings


def find_missing_data() -> dict[str, str]:
    """Return the variables that name a locale or a time zone that is not installed, with their values."""
    missing = {}
    for name, value in os.environ.items():
        is_locale = name == "LANG" or (name.startswith("LC_") and hasattr(locale, name))
        if (is_locale and value and not has_locale(value)) or (name == "TZ" and not has_timezone(value, os.environ)):
            missing[name] = value
    return missing


def has_locale(name: str) -> bool:
    """Return whether the C library can load a locale."""
    previous = locale.setlocale(locale.LC_COLLATE)
    try:
        locale.setlocale(locale.LC_COLLATE, name)
    except locale.Error:
        return False
    locale.setlocale(locale.LC_COLLATE, previous)
    return True


def has_timezone(name: str, variables: Mapping[str, str]) -> bool:
    """Return whether the C library understands a value of TZ: UTC, a rule such as JST-9, or a zone's file."""
    name = name.removeprefix(":")
    if name in ("", "UTC") or _ZONE_RULE.match(name):
        return True
    return os.path.isfile(os.path.join(variables.get("TZDIR") or _ZONES, name))


def _read_locale() -> str:
    """Return the locale that LC_ALL or LANG gives a program. LC_CTYPE is not read, since Python sets it for itself."""
    name = os.environ.get("LC_ALL") or os.environ.get("LANG")
    if not name or not has_locale(name):
        return "C"
    return _UTF8.sub(".UTF-8", name)


def _read_timezone() -> str:
    name = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if not name or not has_timezone(name, os.environ):
        return "UTC"
    if name == "/etc/localtime":
        name = _read_system_timezone()
    return name.rpartition("zoneinfo/")[2]


def _read_system_timezone() -> str:
    """Return the zone that /etc/localtime links to. If it is a copy, /etc/timezone may have its name."""
    name = "/etc/localtime"
    with suppress(OSError):
        if os.path.islink(name):
            name = os.readlink(name)
        else:
            with open("/etc/timezone", encoding="utf-8") as file:
                name = file.read().strip()
    return "UTC" if name.endswith("UTC") else name


def _format_size(amount: int) -> str:
    for unit, size in SIZE_UNITS.items():
        if amount >= size and amount % size == 0:
            return f"{amount // size}{unit}"
    return f"{amount}B"
