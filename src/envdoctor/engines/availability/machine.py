"""Try the cache and each engine, and find the setting behind what Linux refuses."""

import os
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal

from msgspec import Struct

from envdoctor.engines.cache import lock_cache
from envdoctor.engines.choose import INSTALL_ADVICE, connect_to_docker
from envdoctor.engines.supervisor_client import SupervisorPool
from envdoctor.errors import EnvdoctorError, SetupError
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
    from envdoctor.engines.docker.checks import list_troubles
    from envdoctor.engines.docker.debian import find_obstacle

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
