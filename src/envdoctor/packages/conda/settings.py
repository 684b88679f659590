"""Read the user's conda settings."""

import os
from pathlib import Path
from typing import Any

import yaml

from envdoctor.errors import EnvdoctorError

_FILES = ("~/.condarc", "~/.config/conda/.condarc", "~/.mambarc")


def read_conda_settings() -> list[dict[str, Any]]:
    """Return the settings in each of conda's files, the most important first."""
    found = []
    for name in filter(None, (os.environ.get("CONDARC"), *_FILES)):
        path = Path(name).expanduser()
        if os.path.isfile(path):  # noqa: PTH113 (is_file raises where access is denied)
            try:
                found.append(dict(yaml.safe_load(path.read_bytes()) or {}))
            except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
                # The error's own text would quote a line, which may hold a password.
                raise EnvdoctorError(
                    f"{path} cannot be read ({type(error).__name__}). `conda config --show` shows why."
                ) from None
    return found
