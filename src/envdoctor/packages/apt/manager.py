"""apt as a `PackageManager`. It lists no releases, because they depend on the base image."""

import re
import shlex
import shutil

from envdoctor.packages.debug_log import log_command
from envdoctor.packages.manager import InstalledVersions, InstallLocation, PackageManager
from envdoctor.util.package_syntax import APT
from envdoctor.util.programs import run_program

_DPKG_QUERY = ("dpkg-query", "-W", "-f", r"apt ${db:Status-Abbrev}${Package} ${Version}\n")
# The same query for a shell in a container, which may have no dpkg.
DPKG_QUERY_SCRIPT = f"{shlex.join(_DPKG_QUERY)} 2>/dev/null || true"


class AptManager(PackageManager):
    """Debian packages."""

    syntax = APT

    def read_installed(self, location: InstallLocation) -> InstalledVersions | None:
        """Return the Debian packages of this machine, which all its environments share."""
        return {**parse_dpkg_query(read_command_output(*_DPKG_QUERY))} or None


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
