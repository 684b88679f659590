"""Settings that come from the machine, and not from the matrix."""

import os
from pathlib import Path
from typing import Self

from msgspec import Struct
from platformdirs import user_cache_path


class Settings(Struct, frozen=True):
    """Where the cache and the downloads are, and whether envdoctor may download or refresh them."""

    cache: Path
    downloads: Path | None = None
    no_download: bool = False
    refresh: bool = False

    @classmethod
    def from_environment(cls, *, no_download: bool = False, refresh: bool = False) -> Self:
        """Read the settings from the ENVDOCTOR_* environment variables."""
        cache = os.environ.get("ENVDOCTOR_CACHE")
        downloads = os.environ.get("ENVDOCTOR_DOWNLOADS")
        return cls(
            cache=Path(cache).expanduser().resolve() if cache else user_cache_path("envdoctor"),
            downloads=Path(downloads).expanduser().resolve() if downloads else None,
            no_download=no_download or os.environ.get("ENVDOCTOR_NO_DOWNLOAD", "").lower() in ("1", "true", "yes"),
            refresh=refresh,
        )


def shipped(folder: str) -> Path:
    """Return the path of `matrices` or `dockerfiles`: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parents[1] / folder
