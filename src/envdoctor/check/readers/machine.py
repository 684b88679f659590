"""Read the user's configuration from this machine."""

import os
import re

from envdoctor.check.data.model import NOT_INSTALLED, CheckAxis, CheckData, Component
from envdoctor.check.model import UserConfig
from envdoctor.matrix.model import NONE
from envdoctor.packages.ecosystem import InstalledPackages
from envdoctor.packages.interpreter import find_interpreter
from envdoctor.privacy.variables import may_show
from envdoctor.util.package_names import canonical_name
from envdoctor.util.package_syntax import CONDA, FIX_COMMANDS, PACKAGE_SYNTAX, PIP, CommandWords
from envdoctor.util.platforms import host_platform, platform_name

# Results choose which variables are read, and what is read is printed, perhaps into a public log.
_PLAIN_SETTING = re.compile(r"[\w.,:=/+ -]{0,19}|/[\w./:+-]{0,200}")
_HIDDEN = "(set, not shown)"


class MachineReader:
    """Reads the packages, variables and settings that a matrix is about, for one Python."""

    def __init__(self, python: str | None) -> None:
        self.python = python
        self._interpreter = find_interpreter(python)
        active_prefix = os.environ.get("CONDA_PREFIX") if python is None else None
        self._packages = InstalledPackages(self._interpreter, active_prefix)

    def read(self, data: CheckData) -> UserConfig:
        """Return this machine's value for each axis where it can be known."""
        installed = {}
        for package in data.list_components():
            version = self._read_version(package)
            if version is not None:
                installed[package.key] = version
        values = {}
        for position, axis in enumerate(data.axes):
            value = _axis_value(data, position, installed)
            if value:
                values[axis.name] = value
        python = self._interpreter
        platform = platform_name(python.system, python.machine) if python else host_platform()
        return UserConfig(values=values, installed=installed, platform=platform)

    def get_fix_commands(self) -> dict[str, CommandWords]:
        """Return the commands that change the environment that is read, by kind of package."""
        return FIX_COMMANDS | self._packages.fix_commands()

    def _read_version(self, package: Component) -> str | None:
        """Return the version, NOT_INSTALLED, or None if it cannot be known."""
        if package.kind == "env":
            return os.environ.get(package.name, NOT_INSTALLED)
        if package.kind == "machine":
            return _read_setting(package.name)
        if package.kind == "python":
            return self._interpreter.version if self._interpreter else None
        name = PACKAGE_SYNTAX[package.kind].canonical_name(package.name)
        versions = self._packages.read_versions(package.kind)
        if versions and name in versions:
            return versions[name]
        absent = None if versions is None else NOT_INSTALLED
        if package.kind == CONDA.kind:
            # What the matrix took from conda, the user may have from pip.
            return (self._packages.read_versions(PIP.kind) or {}).get(canonical_name(name), absent)
        return absent


def _read_setting(name: str) -> str | None:
    if os.name != "posix":
        return None
    from envdoctor.supervisor.machine import read_settings

    return read_settings().get(name)


def _axis_value(data: CheckData, position: int, installed: dict[str, str]) -> str | None:
    """Return the value of an axis that the installed versions amount to, or None if it cannot be known."""
    axis = data.axes[position]
    if not axis.packages or any(package.key not in installed for package in axis.packages):
        return None
    present = [package for package in axis.packages if installed[package.key] != NOT_INSTALLED]
    if len(present) > 1:
        return None  # two packages of one axis write the same files, and either may have been installed last
    if present:
        package = present[0]
        if package.kind == "env":
            return _describe_variable(axis, package, installed[package.key])
        return axis.label_version(package, installed[package.key])
    if axis.packages[0].kind == "env":
        return NONE
    for cell in data.cells:
        # A cell that leaves a package out may still have it as a dependency.
        if cell.values[position] == NONE and not (cell.held and cell.held[position]):
            return NONE
    return NOT_INSTALLED


def _describe_variable(axis: CheckAxis, variable: Component, content: str) -> str:
    """Return the content of a variable as it is shown. What could be a secret is hidden."""
    if content in ("", NONE, "unset"):
        return f'"{content}"'
    if any(value.name == content for value in axis.values):
        return content
    if _PLAIN_SETTING.fullmatch(content) and may_show(variable.name, content, needed=True):
        return content
    return _HIDDEN
