"""Read the user's conda settings."""

import os
from pathlib import Path

import msgspec
import yaml

from envdoctor.errors import EnvdoctorError

_FILES = ("~/.condarc", "~/.config/conda/.condarc", "~/.mambarc")


class CondaSettings(msgspec.Struct, frozen=True):
    """The keys of a .condarc that say how to reach conda-forge."""

    channel_alias: str | None = None
    custom_channels: dict[str, str | None] | None = None
    proxy_servers: dict[str, str | bool | None] | None = None
    ssl_verify: str | bool | int | None = None


def read_conda_settings() -> list[CondaSettings]:
    """Return the settings in each of conda's files, the most important first."""
    found = []
    for name in filter(None, (os.environ.get("CONDARC"), *_FILES)):
        path = Path(name).expanduser()
        if os.path.isfile(path):  # noqa: PTH113 (is_file raises where access is denied)
            try:
                found.append(msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, CondaSettings))
            except msgspec.ValidationError as error:
                raise EnvdoctorError(f"{path} has a setting of the wrong kind: {error}") from None
            except (OSError, yaml.YAMLError, ValueError) as error:
                # The error's own text would quote a line, which may hold a password.
                raise EnvdoctorError(
                    f"{path} cannot be read ({type(error).__name__}). `conda config --show` shows why."
                ) from None
    return found
