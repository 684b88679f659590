"""Check that environments can be built and run in the cache folder."""

import os
import tempfile
from pathlib import Path

from envdoctor.engines.availability.model import Status
from envdoctor.engines.cache_usage import lock_cache
from envdoctor.errors import EnvdoctorError

_GIGABYTE = 1 << 30
# About what one environment with Python and a compiler takes.
_LOW_BYTES = 2 * _GIGABYTE
_FREE_SPACE = "Free some space, for example with `envdoctor clean --older-than 7d`, or set ENVDOCTOR_CACHE."


def check_cache(cache: Path) -> Status:
    """Write to the cache, and read how much space its disk has."""
    try:
        with lock_cache(cache), tempfile.TemporaryFile(dir=cache, buffering=0) as file:
            file.write(b"\n")
            # A run with sudo leaves folders that its user cannot write to.
            for folder in (*cache.glob("*/"), *cache.glob("packages/*/")):
                if not (os.access(folder, os.W_OK) or folder.name == "lost+found"):
                    advice = "Make it yours with chown and chmod, or set ENVDOCTOR_CACHE."
                    return Status("cache", "unavailable", f"You cannot write to {folder}. {advice}")
    except EnvdoctorError as error:
        return Status("cache", "unavailable", str(error))
    except OSError as error:
        advice = "Check its owner and its disk, or set ENVDOCTOR_CACHE."
        return Status("cache", "unavailable", f"Cannot write to {cache}: {error.strerror}. {advice}")
    disk = os.statvfs(cache)
    free = disk.f_bavail * disk.f_frsize
    warnings = []
    if free < _LOW_BYTES:
        warnings.append(f"Its disk is nearly full, so builds may fail. {_FREE_SPACE}")
    if disk.f_flag & getattr(os, "ST_NOEXEC", 0):
        warnings.append(
            "Its disk is mounted with noexec, so the local engine cannot run what it installs. Set ENVDOCTOR_CACHE."
        )
    return Status("cache", "works", f"{cache} has {free / _GIGABYTE:.1f} GB free.", tuple(warnings))
