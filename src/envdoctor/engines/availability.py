"""`envdoctor engines`: try the engines, the cache and the indexes, and find the setting behind a refusal."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.engines.cache import lock_cache
from envdoctor.engines.choose import INSTALL_ADVICE, connect_to_docker
from envdoctor.engines.common import Resolvers
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable, Uninstallable
from envdoctor.packages.conda.channel import Channel
from envdoctor.packages.conda.installer import host_target
from envdoctor.packages.network import client_variables, limit_downloads
from envdoctor.packages.pip.index import check_find_links, check_has_packages, confirm_refusal, list_files
from envdoctor.packages.pip.settings import Indexes, read_indexes
from envdoctor.packages.pip.uv_output import LOG_UNREADABLE, classify_uv_failure
from envdoctor.packages.programs import run_program
from envdoctor.privacy.redaction import redact
from envdoctor.settings import Settings
from envdoctor.supervisor import libc
from envdoctor.supervisor.protocol import Request, Step

_GIGABYTE = 1 << 30
# About what one environment with Python and a compiler takes.
_LOW_BYTES = 2 * _GIGABYTE
_FREE_SPACE = "Free some space, for example with `envdoctor clean --older-than 7d`, or set ENVDOCTOR_CACHE."
_PROC = "/proc"
# Each setting, the value that keeps ordinary users from using user namespaces, and one that lets them.
_NAMESPACE_SETTINGS = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    # Ubuntu 24.04 may create the namespace, and then refuse all that is done in it.
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)
_SECONDS = 10
# Every Python needs these two small packages. One is for all platforms, and one is for this platform.
_CONDA_PACKAGES = ["tzdata", "libzlib"]
_SETTINGS = {"pip": "pip.conf, uv.toml or their variables", "conda": ".condarc or CONDA_CHANNEL_ALIAS"}


class Status(Struct, frozen=True):
    """Whether one part works. Each of the `warnings` gives the cause and the remedy of a lesser trouble."""

    name: str
    state: Literal["works", "unavailable", "unknown"]
    detail: str
    warnings: tuple[str, ...] = ()


def check_cache(cache: Path) -> Status:
    """Write to the cache, and read how much space its disk has."""
    try:
        with lock_cache(cache), tempfile.TemporaryFile(dir=cache, buffering=0) as file:
            file.write(b"\n")
            # A run with sudo leaves folders that its user cannot write to.
            for folder in (*cache.glob("*/"), *cache.glob("packages/*/")):
                if not (os.access(folder, os.W_OK) or folder.name == "lost+found"):
                    advice = "Make it yours with chown and chmod, or set ENVDOCTOR_CACHE."
                    return Status("cache", "unavailable", f"You cannot write to {folder}. {advice}")
    except EnvdoctorError as error:
        return Status("cache", "unavailable", str(error))
    except OSError as error:
        advice = "Check its owner and its disk, or set ENVDOCTOR_CACHE."
        return Status("cache", "unavailable", f"Cannot write to {cache}: {error.strerror}. {advice}")
    disk = os.statvfs(cache)
    free = disk.f_bavail * disk.f_frsize
    warnings = []
    if free < _LOW_BYTES:
        warnings.append(f"Its disk is nearly full, so builds may fail. {_FREE_SPACE}")
    if disk.f_flag & getattr(os, "ST_NOEXEC", 0):
        warnings.append(
            "Its disk is mounted with noexec, so the local engine cannot run what it installs. Set ENVDOCTOR_CACHE."
        )
    return Status("cache", "works", f"{cache} has {free / _GIGABYTE:.1f} GB free.", tuple(warnings))


def check_docker(*, thorough: bool) -> Status:
    """Connect to the container engine. Only a `thorough` check looks for lesser troubles, which takes longer."""
    try:
        client = connect_to_docker()
    except SetupError as outage:
        return Status("docker", "unavailable", f"{outage} {INSTALL_ADVICE}")
    from envdoctor.engines.docker.bases import find_obstacle
    from envdoctor.engines.docker.checks import list_troubles

    obstacle = find_obstacle()
    fallback = f"cannot be made either: {obstacle}" if obstacle else "can be made with mmdebstrap"
    detail = f"{client.name} on linux/{client.version['Arch']}. A Debian base that cannot be pulled {fallback}."
    return Status("docker", "works", detail, tuple(list_troubles(client)) if thorough else ())


def check_local() -> Status:
    """Run a command under a supervisor, and try each kind of isolation."""
    with closing(SupervisorPool()) as supervisors, tempfile.TemporaryDirectory() as folder:
        steps: list[Step] = [{"script": "true", "timeout": 10, "trace": True}]
        request = Request(steps=steps, env={"PATH": os.defpath}, scratch=tempfile.gettempdir())
        try:
            [result] = supervisors.send(request).steps
            missing = supervisors.send(request | {"steps": [], "offline": True, "protect": [folder]}).missing_isolation
        except SetupError as error:
            return Status("local", "unavailable", str(error))
    if result.exit:
        return Status("local", "unavailable", f"{result.output.strip()}. Install bash.")
    notes = ["It is not a sandbox, and cannot run base, platform, apt or dockerfile."]
    warnings = []
    if result.traced:
        notes.append("Crashes are traced.")
    else:
        notes.append("ptrace is not available, so it runs untraced, with no native stacks.")
        warnings.append(explain_missing_ptrace())
    if "offline" in missing:
        notes.append("It cannot cut a repro off from the network.")
    if "protect" in missing:
        notes.append("It has no overlays, so environments are full copies and their cells run one at a time.")
    if missing:
        warnings.append(explain_missing_isolation(missing))
    if not libc.LINUX:
        warnings = ["Tracing and isolation need Linux. To get them, use Docker."]
    return Status("local", "works", " ".join(notes), tuple(warnings))


def explain_missing_isolation(missing: list[str]) -> str:
    """Return the cause and the remedy for the kinds of isolation that the supervisor could not set up."""
    for name, refusing, allowing in _NAMESPACE_SETTINGS:
        if os.geteuid() and _read_setting(name) == refusing:
            return (
                f"User namespaces are restricted, because {name} is {refusing}. "
                f"To allow them for all programs until the next boot, run `sudo sysctl {name}={allowing}`."
            )
    if "offline" not in missing:
        return (
            "Namespaces work, but mounting an overlay is refused. It needs Linux 5.11 or later, "
            "and AppArmor, SELinux or a container may forbid it. Use Docker, or accept slower runs."
        )
    return (
        f"Namespaces are refused{_mention_seccomp()}. "
        "If envdoctor is in a container, start that with --privileged. Otherwise use Docker."
    )


def explain_missing_ptrace() -> str:
    """Return the cause and the remedy for a ptrace that was refused."""
    name = "kernel.yama.ptrace_scope"
    scope = _read_setting(name)
    if scope == "3":
        return f"ptrace is refused, because {name} is 3. Set it to 1 in /etc/sysctl.d, and reboot."
    if scope == "2" and os.geteuid():
        return f"ptrace is refused, because {name} is 2. Run `sudo sysctl {name}=1`."
    if _read_status("TracerPid") not in ("", "0"):
        return "envdoctor is itself being traced, and a process can have only one tracer. Run it without the debugger."
    return (
        f"ptrace is refused{_mention_seccomp()}. If envdoctor is in a container, start that with "
        "--cap-add SYS_PTRACE, and without emulation. Otherwise check the rules of SELinux, AppArmor or your sandbox."
    )


def _mention_seccomp() -> str:
    return ", perhaps by the seccomp filter that envdoctor runs under" if _read_status("Seccomp") == "2" else ""


def _read_setting(name: str) -> str:
    return libc.read(f"{_PROC}/sys/{name.replace('.', '/')}").strip()


def _read_status(field: str) -> str:
    return libc.read_fields(f"{_PROC}/self/status").get(field, "")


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
