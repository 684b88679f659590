"""What envdoctor knows of each kind of package, and what it finds of them in an environment of this machine.

To add a kind, subclass `Ecosystem`, list it in `ECOSYSTEMS`, and add its syntax to `util.package_syntax`.
"""

import shlex
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envdoctor.errors import Unavailable
from envdoctor.packages.apt.settings import list_installed
from envdoctor.packages.conda.installer import CondaInstaller, host_target
from envdoctor.packages.interpreter import Interpreter
from envdoctor.packages.pip.settings import Indexes
from envdoctor.supervisor.installed import UNKNOWN, list_conda_packages, read_pip_packages
from envdoctor.util.package_syntax import APT, CONDA, PIP, CommandWords, PackageSyntax, canonical_name
from envdoctor.util.platforms import host_architecture
from envdoctor.util.versions import minor_version, sort_key

# Canonical name → version. The version is None if the package's records disagree about it.
Versions = dict[str, str | None]
# The results of a comparison that each of Debian's operators allows.
_DEBIAN_OPERATORS = {"<<": (-1,), "<=": (-1, 0), "=": (0,), ">=": (0, 1), ">>": (1,)}


class ReleaseSources(Struct, frozen=True):
    """The indexes that releases are listed from."""

    pip_indexes: Indexes
    conda: CondaInstaller


class Package(Struct, frozen=True):
    """An installed package. `requires` is in its ecosystem's own syntax, and an empty `build` stands for any."""

    version: str
    requires: list[str] = []
    provides: list[str] = []
    build: str = ""
    # For pip: its site-packages folder.
    site: str = ""


# By name.
Packages = Mapping[str, Package]


class InstalledPackages:
    """The packages of one environment on this machine. Each kind is read once, when it is first asked for."""

    def __init__(self, interpreter: Interpreter | None, active_prefix: str | None = None) -> None:
        """`active_prefix` is an activated environment. It need not have a Python, and is searched first."""
        self.python = interpreter
        self.prefixes = [prefix for prefix in (active_prefix, interpreter and interpreter.prefix) if prefix]
        self._versions: dict[str, Versions | None] = {}

    def read_versions(self, kind: str) -> Versions | None:
        """Return the packages of one kind, or None if its package manager is not in use here."""
        if kind not in self._versions:
            self._versions[kind] = ECOSYSTEMS[kind].read_installed(self)
        return self._versions[kind]

    def fix_commands(self) -> dict[str, CommandWords]:
        """Return the commands that differ from the usual ones: pip's name the Python, or use uv where pip is absent."""
        if self.python is None:
            return {}
        program = self.python.program
        if not shutil.which("uv") or "pip" in read_pip_packages(self.python.path):
            pip = f"{shlex.quote(program)} -m pip"
            return {"pip": replace(PIP.commands, install=f"{pip} install", remove=f"{pip} uninstall -y")}
        option = f"--python {shlex.quote(shutil.which(program) or program)}"
        return {"pip": replace(PIP.commands, install=f"uv pip install {option}", remove=f"uv pip uninstall {option}")}


class Ecosystem(ABC):
    """What envdoctor can ask about one kind of package. Names, pins and the version order are in `syntax`."""

    syntax: PackageSyntax

    @abstractmethod
    def read_installed(self, location: InstalledPackages) -> Versions | None:
        """Return the installed packages, or None if this package manager is not in use there."""

    @abstractmethod
    def list_unmet(self, package: Package, own: Packages, other: Packages, python: str | None) -> Iterator[str]:
        """Yield the names of the package's `own` dependencies for which those in `other` would not do."""

    def list_releases(self, name: str, sources: ReleaseSources) -> dict[str, bool]:
        """Return each version of a package that the index has, and whether it is yanked."""
        raise Unavailable(f"the versions of {self.syntax.kind} packages cannot be listed")


class PipEcosystem(Ecosystem):
    """Python packages."""

    syntax = PIP

    def read_installed(self, location: InstalledPackages) -> Versions | None:
        """Return the packages on the Python's path."""
        if location.python is None:
            return None
        versions = {name: record["version"] for name, record in read_pip_packages(location.python.path).items()}
        return {name: None if version == UNKNOWN else version for name, version in versions.items()}

    def list_unmet(self, package: Package, own: Packages, other: Packages, python: str | None) -> Iterator[str]:
        """Follow the requirements that apply to this Python on Linux, with no extra."""
        for requirement in parse_requirements(package.requires, linux_markers(python)):
            name = canonical_name(requirement.name)
            met = [name in each and is_satisfied(requirement.specifier, each[name].version) for each in (own, other)]
            if met == [True, False]:
                yield name

    def list_releases(self, name: str, sources: ReleaseSources) -> dict[str, bool]:
        """Return the versions that any of the user's indexes has."""
        from envdoctor.packages.pip.index import list_releases

        return list_releases(sources.pip_indexes, canonical_name(name))


def is_satisfied(specifier: SpecifierSet, version: str | None) -> bool:
    """Return whether a version is allowed. None is an absent package, and a URL is taken to fit."""
    key = sort_key(version or "", "version")
    return version is not None and (key is None or specifier.contains(key, prereleases=True))


class CondaEcosystem(Ecosystem):
    """conda-forge packages."""

    syntax = CONDA

    def read_installed(self, location: InstalledPackages) -> Versions | None:
        """Return the packages of the first prefix that has any."""
        packages = next(filter(None, map(list_conda_packages, location.prefixes)), {})
        return {name: version for name, (version, _) in packages.items()} or None

    def list_unmet(self, package: Package, own: Packages, other: Packages, python: str | None) -> Iterator[str]:
        """Compare versions and builds."""
        from rattler import Version, VersionSpec

        for requirement in package.requires:
            name, versions, build = [*requirement.split(), "*", "*"][:3]
            found = other.get(name)
            fits = found and VersionSpec(versions, strict=False).matches(Version(found.version))
            if not (found and fits and fnmatch(found.build or build, build)):
                yield name

    def list_releases(self, name: str, sources: ReleaseSources) -> dict[str, bool]:
        """Return the versions for this machine's platform. conda has no yanked releases."""
        return dict.fromkeys(sources.conda.list_versions(host_target(), name), False)


class AptEcosystem(Ecosystem):
    """Debian packages. It lists no releases, because they depend on the base image."""

    syntax = APT

    def read_installed(self, location: InstalledPackages) -> Versions | None:
        """Return the Debian packages of this machine, which all its environments share."""
        return {**list_installed()} or None

    def list_unmet(self, package: Package, own: Packages, other: Packages, python: str | None) -> Iterator[str]:
        """A requirement is met by any of its alternatives, and by a package that provides one."""
        from debian.deb822 import PkgRelation

        for field in package.requires:
            for alternatives in PkgRelation.parse_relations(field):
                if not _find_provider(alternatives, other) and (provider := _find_provider(alternatives, own)):
                    yield provider


def _find_provider(alternatives: list[Any], packages: Packages) -> str | None:
    from debian.debian_support import version_compare

    for relation in alternatives:
        name: str = relation["name"]
        if name in packages:
            operator, version = relation["version"] or ("=", packages[name].version)
            order = version_compare(packages[name].version, version)
            if (order > 0) - (order < 0) in _DEBIAN_OPERATORS.get(operator, ()):
                return name
        for provider, package in packages.items():
            if name in package.provides:
                return provider
    return None


ECOSYSTEMS = {ecosystem.syntax.kind: ecosystem for ecosystem in (PipEcosystem(), CondaEcosystem(), AptEcosystem())}


def python_markers(python: str | None) -> dict[str, str]:
    """Return the values of environment markers (PEP 508) for a Python. `3.12` stands for its latest release."""
    if not python:
        return {}
    full = ".".join([*python.split("."), "99"][:3])
    return {"python_version": minor_version(python), "python_full_version": full, "implementation_version": full}


def linux_markers(python: str | None) -> dict[str, str]:
    """Return the values of environment markers for a Python on Linux, whatever this machine is."""
    system = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    return python_markers(python) | system | {"platform_machine": host_architecture()}


def parse_requirements(lines: Iterable[str], markers: dict[str, str]) -> list[Requirement]:
    """Return the requirements that apply with no extra. Markers that are not given are this machine's."""
    requirements = []
    for line in lines:
        with suppress(ValueError):  # old packages have requirements that are no longer valid
            requirement = Requirement(line.strip())
            if not requirement.marker or requirement.marker.evaluate(markers | {"extra": ""}):
                requirements.append(requirement)
    return requirements
