"""Find what would trouble a run on an engine that answers."""

from collections.abc import Iterator

from envdoctor.engines.docker import reach
from envdoctor.engines.docker.api import SHORT_TIMEOUT
from envdoctor.engines.docker.client import Client, engine_errors
from envdoctor.engines.docker.credentials import list_helper_errors
from envdoctor.errors import EnvdoctorError
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.packages.proxies import proxy_variables


def list_troubles(client: Client) -> list[str]:
    """Return each trouble as sentences that give its cause and its remedy."""
    troubles = [f"Private images cannot be pulled: {error}." for error in list_helper_errors(SHORT_TIMEOUT)]
    try:
        with engine_errors(), client.api.allow(SHORT_TIMEOUT):
            troubles += _check_limits(client)
            troubles += _check_reach(client)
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


def _check_reach(client: Client) -> Iterator[str]:
    if client.shares_this_machine:
        return
    indexes = read_indexes()
    verb = "cannot" if client.remaps_users else "may be unable to"
    for _, port in reach.find_loopback_addresses([*proxy_variables().values(), *indexes.variables().values()]):
        yield (
            f"Builds {verb} reach the proxy or index on this machine's loopback address, port {port}. "
            f"{reach.LOOPBACK_REMEDY}"
        )
    if indexes.folders and not client.is_local:
        yield f"It is remote, so builds run without the package indexes that are folders. {reach.FOLDER_REMEDY}"
