"""Read a processor's features, and apply the machine settings that are the same on both engines."""

import re
import shlex
import sys
from pathlib import Path

from envdoctor.engines import tool_packages
from envdoctor.engines.build import Resolvers
from envdoctor.engines.protocol import AttemptResult
from envdoctor.engines.supervisor_client import Reply
from envdoctor.errors import Unavailable
from envdoctor.packages.conda.installer import host_target

# The instruction sets that prebuilt binaries are known to assume.
_X86_FLAGS = ("sse4_1", "sse4_2", "avx", "avx2", "fma", "avx512f", "avx512_vnni", "amx_tile")
_ARM_FLAGS = ("asimd", "sve", "sve2")


def to_attempt_result(reply: Reply, caveats: list[str]) -> AttemptResult:
    """Return the attempt that a reply describes, with a caveat for each locale or time zone that was missing."""
    for variable, value in reply.missing_data.items():
        kind, setting, fallback = ("time zone", "timezone", "UTC") if variable == "TZ" else ("locale", "locale", "C")
        caveats.append(
            f"{variable} is {value}, but that {kind} is not installed, so the C library uses {fallback}. "
            f"The machine setting `{setting}` installs one."
        )
    return AttemptResult(reply.steps, caveats, reply.machine, reply.read_files)


def compile_locale_script(name: str) -> str:
    """Return a script that compiles a locale from the system's sources, into a folder of its name."""
    source = re.sub(r"\.[^@]*", "", name)
    named_charset = re.search(r"\.([^@]+)", name)
    if named_charset:
        charset = shlex.quote(named_charset[1])
    else:
        charset = f"\"$(sed -n 's/^{name} //p' /usr/share/i18n/SUPPORTED)\""
    return f"localedef -i {shlex.quote(source)} -f {charset} {shlex.quote(f'./{name}')}"


def install_timezones(resolvers: Resolvers, needed: str) -> Path:
    """Return a zoneinfo folder from conda-forge. Raise Unavailable if it lacks the zone that is needed."""
    zones = tool_packages.install(resolvers, resolvers.conda.solve(host_target(), ["tzdata"])) / "share" / "zoneinfo"
    if not (zones / needed).is_file():
        raise Unavailable(f"timezone cannot be set to {needed}: there is no such zone")
    return zones


def read_cpu_flags(cpuinfo: str | None = None) -> list[str]:
    """Return the notable instruction sets in the text of a /proc/cpuinfo, by default this machine's."""
    if cpuinfo is None:
        cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    words = set(cpuinfo.split())
    return [flag for flag in (*_X86_FLAGS, *_ARM_FLAGS) if flag in words]
