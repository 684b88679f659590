"""Read which packages an environment on this machine has, of any kind."""

from pathlib import Path

from envdoctor.host.interpreter import Interpreter
from envdoctor.packages.manager import InstalledVersions, InstallLocation
from envdoctor.packages.registry import MANAGERS
from envdoctor.util.package_syntax import CommandWords


class InstalledPackages:
    """The packages of one environment. Each kind is read once, when it is first asked for."""

    def __init__(self, interpreter: Interpreter | None, active_prefix: str | None = None) -> None:
        """`active_prefix` is an activated environment. It need not have a Python, and is searched first."""
        prefixes = (Path(active_prefix),) if active_prefix else ()
        if interpreter:
            path = tuple(map(Path, interpreter.path))
            self._location = InstallLocation(interpreter.program, path, (*prefixes, Path(interpreter.prefix)))
        else:
            self._location = InstallLocation(prefixes=prefixes)
        self._versions: dict[str, InstalledVersions | None] = {}

    def read_versions(self, kind: str) -> InstalledVersions | None:
        """Return the packages of one kind, or None if its package manager is not in use here."""
        if kind not in self._versions:
            self._versions[kind] = MANAGERS[kind].read_installed(self._location)
        return self._versions[kind]

    def fix_commands(self) -> dict[str, CommandWords]:
        """Return the commands that change this environment, by kind of package."""
        return {kind: manager.fix_commands(self._location) for kind, manager in MANAGERS.items()}
