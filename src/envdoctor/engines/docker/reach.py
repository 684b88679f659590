"""Find out whether a build failed because containers cannot reach this machine's loopback addresses or folders.

That is so on a remote engine, and may be so on one that is rootless, remaps users, or runs in a virtual machine.
"""

import re
import shlex
import socket
from collections.abc import Callable, Iterable
from pathlib import Path

from envdoctor.errors import Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log

LOOPBACK_REMEDY = (
    "Use an address that containers can reach, or --engine local. In Docker Desktop, enable host networking."
)
FOLDER_REMEDY = "Share the folder with the engine, serve it over HTTP, or use --engine local."
_LOOPBACK_URL = re.compile(r"(\w+)://(?:[^/\s]*@)?(localhost|127(?:\.\d+){3}|\[::1\])(?::(\d+))?(?![\w.-])")
_PACKAGE_NOT_FOUND = re.compile(r"No solution found|No matching distribution|Failed to read `--find-links`")


def find_loopback_addresses(settings: Iterable[str]) -> list[tuple[str, int]]:
    """Return the host and the port of each loopback URL in the settings."""
    addresses = set()
    for scheme, host, port in _LOOPBACK_URL.findall(" ".join(settings)):
        addresses.add((host.strip("[]"), int(port or (443 if scheme == "https" else 80))))
    return sorted(addresses)


def check_reach(output: str, settings: Iterable[str], folders: list[Path], succeeds: Callable[[str], bool]) -> None:
    """Raise Unavailable if a failed build lacked something that works from this machine.

    `succeeds` runs a script in a container like the build's.
    """
    failure = f"The build said: {summarize_build_log(output)}"
    for host, port in find_loopback_addresses(settings):
        if _accepts_connections(host, port) and not succeeds(f"exec 3<>/dev/tcp/{host}/{port}"):
            cause = "this engine's containers cannot reach the proxy or index on this machine's loopback address"
            raise Unavailable(f"{cause}, port {port}. {LOOPBACK_REMEDY} {failure}", output)
    for folder in folders if _PACKAGE_NOT_FOUND.search(output) else ():
        if any(folder.glob("*")) and not succeeds(f"compgen -G {shlex.quote(str(folder))}/'*'"):
            cause = "this engine's containers cannot read a package index that is a folder of this machine"
            raise Unavailable(f"{cause}. {FOLDER_REMEDY} {failure}", output)


def _accepts_connections(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except (OSError, OverflowError):
        return False
    return True
