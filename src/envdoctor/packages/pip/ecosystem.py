"""pip as an `Ecosystem`. Installed packages are read from their files, and never imported."""

import shlex
import shutil
from collections.abc import Iterator

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from envdoctor.packages.ecosystem import Ecosystem, InstallLocation, Package, Packages, ReleaseSources, Versions
from envdoctor.supervisor.installed import UNKNOWN, read_pip_packages
from envdoctor.util.package_names import canonical_name
from envdoctor.util.package_syntax import PIP, CommandWords
from envdoctor.util.requirements import linux_markers, parse_requirements
from envdoctor.util.versions import sort_key


class PipEcosystem(Ecosystem):
    """Python packages."""

    syntax = PIP

    def read_installed(self, location: InstallLocation) -> Versions | None:
        """Return the packages on the Python's path."""
        if location.python is None:
            return None
        versions = {name: record["version"] for name, record in read_pip_packages(location.python_path).items()}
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

    def fix_commands(self, location: InstallLocation) -> CommandWords:
        """Return commands that name the Python. They use uv if it is here and the environment has no pip."""
        if location.python is None:
            return PIP.commands
        if not shutil.which("uv") or "pip" in read_pip_packages(location.python_path):
            pip = f"{shlex.quote(location.python)} -m pip"
            return replace(PIP.commands, install=f"{pip} install", remove=f"{pip} uninstall -y")
        option = f"--python {shlex.quote(shutil.which(location.python) or location.python)}"
        return replace(PIP.commands, install=f"uv pip install {option}", remove=f"uv pip uninstall {option}")


def is_satisfied(specifier: SpecifierSet, version: str | None) -> bool:
    """Return whether a version is allowed. None is an absent package, and a URL is taken to fit."""
    key = sort_key(version or "", "version")
    return version is not None and (key is None or specifier.contains(key, prereleases=True))
