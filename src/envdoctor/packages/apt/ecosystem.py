"""apt as an `Ecosystem`. It lists no releases, because they depend on the base image."""

import re
import shlex
import shutil
from collections.abc import Iterator
from typing import Any

from envdoctor.packages.debug_log import log_command
from envdoctor.packages.ecosystem import Ecosystem, InstallLocation, Package, Packages, Versions
from envdoctor.util.package_syntax import APT
from envdoctor.util.programs import run_program

# The results of a comparison that each of Debian's operators allows.
_OPERATORS = {"<<": (-1,), "<=": (-1, 0), "=": (0,), ">=": (0, 1), ">>": (1,)}
_DPKG_QUERY = ("dpkg-query", "-W", "-f", r"apt ${db:Status-Abbrev}${Package} ${Version}\n")
# The same query for a shell in a container, which may have no dpkg.
DPKG_QUERY_SCRIPT = f"{shlex.join(_DPKG_QUERY)} 2>/dev/null || true"


class AptEcosystem(Ecosystem):
    """Debian packages."""

    syntax = APT

    def read_installed(self, location: InstallLocation) -> Versions | None:
        """Return the Debian packages of this machine, which all its environments share."""
        return {**parse_dpkg_query(read_command_output(*_DPKG_QUERY))} or None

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
            if (order > 0) - (order < 0) in _OPERATORS.get(operator, ()):
                return name
        for provider, package in packages.items():
            if name in package.provides:
                return provider
    return None


def parse_dpkg_query(output: str) -> dict[str, str]:
    """Return the version of each installed package in the output of `DPKG_QUERY_SCRIPT`. Other lines are ignored."""
    # The status is three characters: the wanted state, the current state, and an error flag.
    return dict(re.findall(r"^apt \wi.(\S+) (\S+)$", output, re.MULTILINE))


def read_command_output(*command: str) -> str:
    """Run one of Debian's tools and return its output, or "" if this machine does not have it."""
    if not shutil.which(command[0]):
        return ""
    log_command(command)
    return run_program(command, 60, "Run it yourself to see what it waits for.").stdout
