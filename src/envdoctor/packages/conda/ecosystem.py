"""conda as an `Ecosystem`."""

from collections.abc import Iterator
from fnmatch import fnmatch

from envdoctor.packages.conda.target import host_target
from envdoctor.packages.ecosystem import Ecosystem, InstallLocation, Package, Packages, ReleaseSources, Versions
from envdoctor.supervisor.installed import list_conda_packages
from envdoctor.util.package_syntax import CONDA


class CondaEcosystem(Ecosystem):
    """conda-forge packages."""

    syntax = CONDA

    def read_installed(self, location: InstallLocation) -> Versions | None:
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
