"""pip as a `PackageManager`. Installed packages are read from their files, and never imported."""

import re
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from envdoctor.packages.manager import InstalledVersions, InstallLocation, PackageManager, ReleaseSources
from envdoctor.util.fs import decode_text
from envdoctor.util.package_names import canonical_name
from envdoctor.util.package_syntax import PIP, CommandWords

# The version is one of the first headers, and the rest of the file can be long.
_HEADER_BYTES = 8192
_VERSION_HEADER = re.compile(r"^Version:[ \t]*(\S+)", re.MULTILINE | re.IGNORECASE)


class PipManager(PackageManager):
    """Python packages."""

    syntax = PIP

    def read_installed(self, location: InstallLocation) -> InstalledVersions | None:
        """Return the packages on the Python's path."""
        if location.python is None:
            return None
        installed: InstalledVersions = {}
        for name, records in find_records(location.python_path).items():
            versions = {_read_version(record) for record in records} - {None}
            if len(versions) == 1:
                installed[name] = versions.pop()
            elif versions:
                # A broken upgrade leaves the records of two versions, and then neither can be trusted.
                installed[name] = None
        return installed

    def list_releases(self, name: str, sources: ReleaseSources) -> dict[str, bool]:
        """Return the versions that any of the user's indexes has."""
        from envdoctor.packages.pip.index import list_releases

        return list_releases(sources.pip_indexes, canonical_name(name))

    def fix_commands(self, location: InstallLocation) -> CommandWords:
        """Return commands that name the Python. They use uv if it is here and the environment has no pip."""
        if location.python is None:
            return PIP.commands
        if "pip" in find_records(location.python_path) or not shutil.which("uv"):
            pip = f"{shlex.quote(location.python)} -m pip"
            return replace(PIP.commands, install=f"{pip} install", remove=f"{pip} uninstall -y")
        option = f"--python {shlex.quote(shutil.which(location.python) or location.python)}"
        return replace(PIP.commands, install=f"uv pip install {option}", remove=f"uv pip uninstall {option}")


def find_records(python_path: Iterable[Path]) -> dict[str, list[Path]]:
    """Return the .dist-info and .egg-info records of each package, in the order of the path.

    They come from the first folder that has the package, as `import` would choose.
    """
    records: dict[str, list[Path]] = {}
    for folder in python_path:
        for name, in_folder in _find_records_in(folder).items():
            records.setdefault(name, in_folder)
    return records


def _find_records_in(folder: Path) -> dict[str, list[Path]]:
    records: dict[str, list[Path]] = {}
    with suppress(OSError):
        for entry in folder.iterdir():
            if entry.suffix in (".dist-info", ".egg-info"):
                name_and_version = entry.stem
            elif entry.name == "EGG-INFO":
                name_and_version = folder.stem
            else:
                continue
            records.setdefault(canonical_name(name_and_version.partition("-")[0]), []).append(entry)
    return records


def _read_version(record: Path) -> str | None:
    metadata = record
    if record.suffix == ".dist-info":
        metadata = record / "METADATA"
    elif record.is_dir():
        metadata = record / "PKG-INFO"
    with suppress(OSError), metadata.open("rb") as file:
        header = _VERSION_HEADER.search(decode_text(file.read(_HEADER_BYTES)))
        return header[1] if header else None
    return None
