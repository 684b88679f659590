"""What envdoctor knows of one kind of package. `packages.registry` has an ecosystem for each kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from envdoctor.errors import Unavailable
from envdoctor.util.package_syntax import CommandWords, PackageSyntax

if TYPE_CHECKING:
    from envdoctor.packages.conda.installer import CondaInstaller
    from envdoctor.packages.pip.settings import Indexes

# Canonical name → version. The version is None if the package's records disagree about it.
Versions = dict[str, str | None]


class InstallLocation(Struct, frozen=True):
    """Where one environment on this machine keeps its packages."""

    # Its Python program and that program's `sys.path`, if it has one.
    python: str | None = None
    python_path: tuple[str, ...] = ()
    # The folders that may be the root of the environment, the most likely first.
    prefixes: tuple[str, ...] = ()


class ReleaseSources(Struct, frozen=True):
    """The indexes that releases are listed from."""

    pip_indexes: "Indexes"
    conda: "CondaInstaller"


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


class Ecosystem(ABC):
    """What envdoctor can ask about one kind of package. Names, pins and the version order are in `syntax`."""

    syntax: PackageSyntax

    @abstractmethod
    def read_installed(self, location: InstallLocation) -> Versions | None:
        """Return the installed packages, or None if this package manager is not in use there."""

    @abstractmethod
    def list_unmet(self, package: Package, own: Packages, other: Packages, python: str | None) -> Iterator[str]:
        """Yield the names of the package's `own` dependencies for which those in `other` would not do."""

    def list_releases(self, name: str, sources: ReleaseSources) -> dict[str, bool]:
        """Return each version of a package that the index has, and whether it is yanked."""
        raise Unavailable(f"the versions of {self.syntax.kind} packages cannot be listed")

    def fix_commands(self, location: InstallLocation) -> CommandWords:
        """Return the commands that change the packages of that environment."""
        return self.syntax.commands
