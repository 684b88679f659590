"""The ecosystems by kind, and what they find in an environment of this machine.

To add one, subclass `Ecosystem`, list it here, and add its syntax to `util.package_syntax`.
"""

from envdoctor.packages.apt.ecosystem import AptEcosystem
from envdoctor.packages.conda.ecosystem import CondaEcosystem
from envdoctor.packages.ecosystem import Ecosystem, InstallLocation, Versions
from envdoctor.packages.interpreter import Interpreter
from envdoctor.packages.pip.ecosystem import PipEcosystem
from envdoctor.util.package_syntax import CommandWords

ECOSYSTEMS: dict[str, Ecosystem] = {
    ecosystem.syntax.kind: ecosystem for ecosystem in (PipEcosystem(), CondaEcosystem(), AptEcosystem())
}


class InstalledPackages:
    """The packages of one environment. Each kind is read once, when it is first asked for."""

    def __init__(self, interpreter: Interpreter | None, active_prefix: str | None = None) -> None:
        """`active_prefix` is an activated environment. It need not have a Python, and is searched first."""
        prefixes = (active_prefix,) if active_prefix else ()
        if interpreter:
            path = tuple(interpreter.path)
            self._location = InstallLocation(interpreter.program, path, (*prefixes, interpreter.prefix))
        else:
            self._location = InstallLocation(prefixes=prefixes)
        self._versions: dict[str, Versions | None] = {}

    def read_versions(self, kind: str) -> Versions | None:
        """Return the packages of one kind, or None if its package manager is not in use here."""
        if kind not in self._versions:
            self._versions[kind] = ECOSYSTEMS[kind].read_installed(self._location)
        return self._versions[kind]

    def fix_commands(self) -> dict[str, CommandWords]:
        """Return the commands that change this environment, by kind of package."""
        return {kind: ecosystem.fix_commands(self._location) for kind, ecosystem in ECOSYSTEMS.items()}
