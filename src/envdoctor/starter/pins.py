"""Choose the pins that make one cell the user's own environment, and still let the other cells move."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct
from packaging.requirements import Requirement

from envdoctor.packages.interpreter import Interpreter
from envdoctor.packages.pip.module_providers import InstalledPackage, describe_package
from envdoctor.supervisor.installed import read_pip_packages
from envdoctor.util.package_names import canonical_name
from envdoctor.util.requirements import parse_requirements, python_markers

log = logging.getLogger(__name__)

_UPPER_LIMITS = ("<", "<=", "==", "===", "~=")


class TiedPin(Struct, frozen=True):
    """An installed package. Its pin holds only while each package in `tied_to` is at its installed version."""

    package: InstalledPackage
    tied_to: list[InstalledPackage]


def choose_pins(
    interpreter: Interpreter, imported: list[InstalledPackage], varied: list[InstalledPackage]
) -> list[TiedPin]:
    """Return a pin for each package that the imported ones need, and for the rest of a virtual environment."""
    environment = _Environment(interpreter)
    names = environment.list_with_dependencies(package.name for package in imported)
    for name in sorted(names):
        for conflict in environment.list_conflicts(name):
            log.warning("%s requires %s, which is not what is installed. Your own cell will differ.", name, conflict)
    # An optional package or a plugin can change a result. A system's Python has too much else, and not from an index.
    if Path(interpreter.prefix, "pyvenv.cfg").is_file():
        names |= environment.list_installable(Path(interpreter.prefix))

    moved_by = {axis: environment.list_with_dependencies([axis.name]) for axis in varied}
    pins = []
    for name in sorted(names - {axis.name for axis in varied}):
        tied_to = [axis for axis, moved in moved_by.items() if name in moved or environment.limits(name, moved)]
        pins.append(TiedPin(environment.packages[name], tied_to))
    return pins


class _Environment:
    """The packages of one Python, and what each requires."""

    def __init__(self, interpreter: Interpreter) -> None:
        markers = python_markers(interpreter.version)
        self._records = read_pip_packages(interpreter.path)
        self.packages = {name: describe_package(record) for name, record in self._records.items()}
        self._requires = {
            name: parse_requirements(record["requires"], markers) for name, record in self._records.items()
        }

    def list_with_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return the installed packages among `names`, and all that they require."""
        found = [name for name in names if name in self.packages]
        for name in found:  # grows as dependencies are found
            required = {canonical_name(requirement.name) for requirement in self._requires[name]}
            found += required.intersection(self.packages).difference(found)
        return set(found)

    def list_conflicts(self, name: str) -> list[Requirement]:
        """Return the requirements of a package that the installed versions do not meet."""
        conflicts = []
        for requirement in self._requires[name]:
            installed = self.packages.get(canonical_name(requirement.name))
            if not (installed and requirement.specifier.contains(installed.version, prereleases=True)):
                conflicts.append(requirement)
        return conflicts

    def list_installable(self, prefix: Path) -> set[str]:
        """Return the packages under `prefix` that an index can give again, together with their dependencies."""
        troublesome = set()
        for name, package in self.packages.items():
            if package.folder or package.url or self.list_conflicts(name):
                troublesome.add(name)
        own = [name for name, record in self._records.items() if Path(record["path"]).is_relative_to(prefix)]
        return {name for name in own if troublesome.isdisjoint(self.list_with_dependencies([name]))}

    def limits(self, name: str, others: Collection[str]) -> bool:
        """Return whether a package keeps any of the others from being upgraded."""
        for requirement in self._requires[name]:
            has_upper_limit = any(clause.operator in _UPPER_LIMITS for clause in requirement.specifier)
            if has_upper_limit and canonical_name(requirement.name) in others:
                return True
        return False
