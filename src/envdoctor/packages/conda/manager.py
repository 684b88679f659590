"""conda as a `PackageManager`."""

from envdoctor.packages.conda.target import host_target
from envdoctor.packages.manager import InstalledVersions, InstallLocation, PackageManager, ReleaseSources
from envdoctor.util.package_syntax import CONDA


class CondaManager(PackageManager):
    """conda-forge packages."""

    syntax = CONDA

    def read_installed(self, location: InstallLocation) -> InstalledVersions | None:
        """Return the packages of the first prefix that has any."""
        for prefix in location.prefixes:
            versions: InstalledVersions = {}
            for record in prefix.glob("conda-meta/*-*-*.json"):
                name, version, _build = record.name.rsplit("-", 2)
                versions[name] = version
            if versions:
                return versions
        return None

    def list_releases(self, name: str, sources: ReleaseSources) -> dict[str, bool]:
        """Return the versions for this machine's platform. conda has no yanked releases."""
        return dict.fromkeys(sources.conda.list_versions(host_target(), name), False)
