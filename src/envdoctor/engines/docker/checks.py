"""Find what troubles a run on an engine that answers.

Chiefly, containers may not reach this machine's loopback addresses or folders. That is so on a remote engine, and may
be so on one that is rootless, remaps users, or runs in a virtual machine.
"""

import re
import shlex
import socket
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from envdoctor.engines.docker.client import SHORT_TIMEOUT, Client, engine_errors
from envdoctor.engines.docker.pull import list_helper_errors
from envdoctor.errors import EnvdoctorError, Unavailable
from envdoctor.evidence.logs.error_search import summarize_build_log
from envdoctor.packages.network_settings import proxy_variables
from envdoctor.packages.pip.settings import read_indexes

_LOOPBACK_REMEDY = (
    "Use an address that containers can reach, or --engine local. In Docker Desktop, enable host networking."
)
_FOLDER_REMEDY = "Share the folder with the engine, serve it over HTTP, or use --engine local."
_LOOPBACK_URL = re.compile(r"(\w+)://(?:[^/\s]*@)?(localhost|127(?:\.\d+){3}|\[::1\])(?::(\d+))?(?![\w.-])")
_PACKAGE_NOT_FOUND = re.compile(r"No solution found|No matching distribution|Failed to read `--find-links`")


def list_troubles(client: Client) -> list[str]:
    """Return each trouble as sentences that give its cause and its remedy."""
    troubles = [f"Private images cannot be pulled: {error}." for error in list_helper_errors(SHORT_TIMEOUT)]
    try:
        with engine_errors(), client.api.allow(SHORT_TIMEOUT):
            troubles += _check_limits(client)
            troubles += _check_settings(client)
            _ = client.build_network
    except EnvdoctorError as error:
        troubles.append(f"{str(error)[:1].upper()}{str(error)[1:].rstrip('.')}.")
    return troubles


def _check_limits(client: Client) -> Iterator[str]:
    remedy = "Enable that cgroup controller. A rootless engine needs cgroup v2 and systemd."
    if not client.info.get("MemoryLimit"):
        yield f"It cannot limit memory, so the key `memory` is checked by sampling, which can miss a peak. {remedy}"
    if not client.info.get("PidsLimit"):
        yield f"It cannot limit the number of processes, so nothing stops a repro that keeps forking. {remedy}"


def _check_settings(client: Client) -> Iterator[str]:
    if client.shares_this_machine:
        return
    indexes = read_indexes()
    verb = "cannot" if client.remaps_users else "may be unable to"
    for _, port in find_loopback_addresses([*proxy_variables().values(), *indexes.variables().values()]):
        yield (
            f"Builds {verb} reach the proxy or index on this machine's loopback address, port {port}. "
            f"{_LOOPBACK_REMEDY}"
        )
    if indexes.folders and not client.is_local:
        yield f"It is remote, so builds run without the package indexes that are folders. {_FOLDER_REMEDY}"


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
            raise Unavailable(f"{cause}, port {port}. {_LOOPBACK_REMEDY} {failure}", output)
    for folder in folders if _PACKAGE_NOT_FOUND.search(output) else ():
        if any(folder.glob("*")) and not succeeds(f"compgen -G {shlex.quote(str(folder))}/'*'"):
            cause = "this engine's containers cannot read a package index that is a folder of this machine"
            raise Unavailable(f"{cause}. {_FOLDER_REMEDY} {failure}", output)


def _accepts_connections(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except (OSError, OverflowError):
        return False
    return True
