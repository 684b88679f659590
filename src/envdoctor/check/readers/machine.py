"""From this machine to a reading."""

import os
import platform
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

from envdoctor.check.data.model import CheckAxis, CheckData, Component
from envdoctor.check.model import NOT_INSTALLED, UserConfig
from envdoctor.check.readers.packages import labelled, packages_in
from envdoctor.host.interpreter import find_interpreter
from envdoctor.host.site_packages import PipCommands, pip_commands, pip_packages, version_in
from envdoctor.matrix.model import NONE
from envdoctor.util.fs import decode_text
from envdoctor.util.package_names import canonical_name
from envdoctor.util.platforms import platform_name

# Results choose which variables are read, and what is read is printed, perhaps into a public log.
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|COOKIE|SESSION", re.IGNORECASE)
_PLAIN_SETTING = re.compile(r"[\w.,:=/+ -]{0,19}|/[\w./:+-]{0,200}")
_HIDDEN = "(set, not shown)"


class MachineReader:
    """Each kind of package is listed once, and only if a matrix asks for it."""

    def __init__(self, python: str | None) -> None:
        self._interpreter = find_interpreter(python)
        self._python_was_named = python is not None

    def read(self, guide: CheckData) -> UserConfig:
        found = {package.key: self._version(package) for package in packages_in(guide)}
        installed = {key: version for key, version in found.items() if version is not None}
        values = {axis.name: _value(guide, position, installed) for position, axis in enumerate(guide.axes)}
        python = self._interpreter
        system, machine = (python.system, python.machine) if python else (platform.system(), platform.machine())
        return UserConfig(
            values={axis: value for axis, value in values.items() if value},
            installed=installed,
            platform=platform_name(system, machine),
            pip=pip_commands(python, has_pip="pip" in self._pip) if python else PipCommands(),
        )

    def _version(self, package: Component) -> str | None:
        """None where it cannot be known."""
        match package.kind:
            case "env":
                return os.environ.get(package.name, NOT_INSTALLED)
            case "python":
                return self._interpreter.version if self._interpreter else None
            case "pip":
                return self._pip_version(package.name) if self._interpreter else None
            case "conda":
                # Without conda the user may well have the same thing from elsewhere.
                return self._conda.get(package.name) or self._pip_version(package.name, absent=self._conda_absent)
        return self._apt.get(package.name, NOT_INSTALLED) if self._apt else None

    def _pip_version(self, name: str, absent: str | None = NOT_INSTALLED) -> str | None:
        """A broken upgrade leaves two versions' records side by side, and then neither can be trusted."""
        versions = {version for file in self._pip.get(canonical_name(name), []) if (version := version_in(file))}
        return None if len(versions) > 1 else next(iter(versions), absent)

    @property
    def _conda_absent(self) -> str | None:
        return NOT_INSTALLED if self._conda else None

    @cached_property
    def _pip(self) -> dict[str, list[Path]]:
        return pip_packages(self._interpreter) if self._interpreter else {}

    @cached_property
    def _conda(self) -> dict[str, str]:
        """The interpreter's own prefix, or else the active one, which need not hold a Python."""
        prefixes = [Path(self._interpreter.prefix)] if self._interpreter else []
        if not self._python_was_named and (active := os.environ.get("CONDA_PREFIX")):
            prefixes.insert(0, Path(active))
        records = next(filter(None, (list(prefix.glob("conda-meta/*-*-*.json")) for prefix in prefixes)), list[Path]())
        return {name: version for name, version, _ in (record.name.rsplit("-", 2) for record in records)}

    @cached_property
    def _apt(self) -> dict[str, str]:
        if not shutil.which("dpkg-query"):
            return {}
        query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Version}\n"]
        rows = map(str.split, decode_text(subprocess.run(query, capture_output=True, check=False).stdout).splitlines())
        return {row[1]: row[2] for row in rows if len(row) == 3 and row[0] == "installed"}


def _value(guide: CheckData, position: int, installed: dict[str, str]) -> str | None:
    axis = guide.axes[position]
    if not axis.packages or any(package.key not in installed for package in axis.packages):
        return None
    present = [(package, text) for package in axis.packages if (text := installed[package.key]) != NOT_INSTALLED]
    if len(present) > 1:
        return None  # two packages of one axis write the same files, and either may have come last
    if present:
        package, text = present[0]
        return _setting(axis, package, text) if package.kind == "env" else labelled(axis, package, text)
    if axis.packages[0].kind == "env":
        return NONE
    # A cell that leaves a package out may still have been given it, as a dependency.
    without = (cell for cell in guide.cells if cell.values[position] == NONE)
    return NONE if any(not (cell.held and cell.held[position]) for cell in without) else NOT_INSTALLED


def _setting(axis: CheckAxis, variable: Component, text: str) -> str:
    if text in ("", NONE):
        return f'"{text}"'
    measured = any(value.name == text for value in axis.values)
    return text if measured or (_PLAIN_SETTING.fullmatch(text) and not _SECRET_NAME.search(variable.name)) else _HIDDEN
