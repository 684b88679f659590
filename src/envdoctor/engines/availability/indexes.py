"""Try the pip indexes and conda-forge, with the clients and the settings that a run uses."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.engines.availability.machine import Status
from envdoctor.engines.build import Resolvers
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable, Uninstallable
from envdoctor.packages.conda.channel import Channel
from envdoctor.packages.conda.installer import host_target
from envdoctor.packages.debug_log import log_command
from envdoctor.packages.network import client_variables
from envdoctor.packages.pip.index import check_find_links, check_has_packages, list_files
from envdoctor.packages.pip.refusals import confirm_refusal
from envdoctor.packages.pip.settings import Indexes, read_indexes
from envdoctor.packages.pip.uv_output import LOG_UNREADABLE, classify_uv_failure
from envdoctor.packages.time_limits import limit_downloads
from envdoctor.privacy.redaction import redact
from envdoctor.settings import Settings
from envdoctor.util.programs import run_program

_SECONDS = 10
# Every Python needs these two small packages. One is for all platforms, and one is for this platform.
_CONDA_PACKAGES = ["tzdata", "libzlib"]
_SETTINGS = {"pip": "pip.conf, uv.toml or their variables", "conda": ".condarc or CONDA_CHANNEL_ALIAS"}


class _NothingToTryError(SetupError):
    """An index answers, but names no package."""


def check_indexes(cache: Path | None) -> list[Status]:
    """Try all sources of packages at once. `cache` may hold conda-forge's package lists, which are large."""
    statuses = []
    probes: list[tuple[str, str, Callable[[], str]]] = []
    try:
        indexes = read_indexes()
    except EnvdoctorError as error:
        statuses.append(Status("pip", "unavailable", str(error)))
    else:
        # Private addresses are hidden, so each needs a name.
        for number, url in enumerate(indexes.extra, 1):
            probes.append(("pip", f"Extra index {number}: ", partial(_try_pip_index, indexes, url)))
        for number, url in enumerate(indexes.find_links, 1):
            if not url.startswith("file:"):
                probes.append(("pip", f"Find-links {number}: ", partial(_try_find_links, indexes, url)))
        if indexes.default:
            probes.insert(0, ("pip", "", partial(_try_pip_index, indexes, indexes.default)))
        else:
            statuses.append(Status("pip", "unknown", "no-index is set, so packages come only from find-links."))
    probes.append(("conda", "", partial(_try_conda, cache)))
    with ThreadPoolExecutor(len(probes)) as pool:
        return statuses + list(pool.map(lambda probe: _run_probe(*probe), probes))


def _run_probe(name: str, prefix: str, probe: Callable[[], str]) -> Status:
    started = time.monotonic()
    try:
        with limit_downloads(_SECONDS):
            return Status(name, "works", redact(prefix + probe()))
    except _NothingToTryError as error:
        return Status(name, "unknown", redact(f"{prefix}{error}"))
    except (EnvdoctorError, OSError) as error:
        if time.monotonic() - started < _SECONDS:
            has_remedy = ". " in str(error) or not isinstance(error, Unavailable)
            advice = "" if has_remedy else f". Check the network, and the address and login in {_SETTINGS[name]}."
            return Status(name, "unavailable", redact(f"{prefix}{error}{advice}"))
    detail = (
        f"No complete answer came within {_SECONDS} s. The server or a proxy is stalled or slow, or a firewall "
        "drops the connection. A run waits longer. If your network needs a proxy, set https_proxy."
    )
    return Status(name, "unknown", prefix + detail)


def _try_pip_index(indexes: Indexes, url: str) -> str:
    """Ask an index directly, and then have uv download `pip` from it. A run does both."""
    if url in indexes.remote and not list_files(indexes, url, "pip"):
        try:
            check_has_packages(indexes, url, ())
        except Unavailable:
            raise _NothingToTryError(
                f"{url} answers, but shows no package to try. That is normal for a private index with no list of its "
                "packages. Otherwise check its address, which usually ends in /simple."
            ) from None
    only_this = replace(indexes, default=url, extra=(), find_links=())
    command = [find_uv_bin(), "pip", "install", "pip", "--target=packages", "--no-config", "--no-cache", "--no-build"]
    command += ["--python", sys.executable]
    log_command(command)
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as home:
        # As in a build, uv gets none of the shell's variables, and none of the files in the user's home.
        env = {"PATH": os.defpath, "HOME": home, "UV_NO_WRAP": "1", **client_variables(), **only_this.variables()}
        env |= {"UV_HTTP_RETRIES": "0", "RUST_LOG": LOG_UNREADABLE}
        process = run_program(command, _SECONDS, "", env=env, cwd=home)
    if process.returncode:
        error = classify_uv_failure(process.stderr, partial(confirm_refusal, only_this, ["pip"], process.stderr))
        if not isinstance(error, Uninstallable):  # an index need not have pip
            raise error
    return f"{url} answers." if url in indexes.remote else f"{url} can be read."


def _try_find_links(indexes: Indexes, url: str) -> str:
    check_find_links(indexes, url)
    return f"{url} links to packages."


def _try_conda(cache: Path | None) -> str:
    """Solve small packages, and download them into an empty cache."""
    with tempfile.TemporaryDirectory(prefix="envdoctor-") as name:
        folder, target = Path(name), host_target()
        try:
            packages = Resolvers.create(Settings(cache or folder, refresh=True)).conda.solve(target, _CONDA_PACKAGES)
        except Uninstallable as error:
            raise Unavailable(f"It lacks packages that Python needs. Use a full mirror. Details: {error}") from None
        Resolvers.create(Settings(folder)).conda.link(packages, target, folder / "prefix")
        return f"{Channel(folder).url} sent a package."
