"""Find the setting behind something that Linux has refused."""

import os
import re
from pathlib import Path

_PROC = Path("/proc")
# Each setting, the value that keeps ordinary users from using user namespaces, and one that lets them.
_NAMESPACE_SETTINGS = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    # Ubuntu 24.04 may create the namespace, and then refuse all that is done in it.
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)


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
    return _read(_PROC.joinpath("sys", *name.split("."))).strip()


def _read_status(field: str) -> str:
    found = re.search(rf"^{field}:\s*(\S+)", _read(_PROC / "self/status"), re.MULTILINE)
    return found[1] if found else ""


def _read(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
