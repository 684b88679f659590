"""Give an environment what it needs beside its packages: envdoctor's own tools, gdb, a locale and a time zone."""

import re
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from envdoctor.engines.cache import get_or_build
from envdoctor.engines.common import SYSTEM_PATH, AttemptResult, Resolvers
from envdoctor.engines.supervisor_client import Reply
from envdoctor.errors import Unavailable
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.conda.installer import CondaPackage, CondaTarget, host_target
from envdoctor.util.fs import content_hash

# The instruction sets that prebuilt binaries are known to assume.
_X86_FLAGS = ("sse4_1", "sse4_2", "avx", "avx2", "fma", "avx512f", "avx512_vnni", "amx_tile")
_ARM_FLAGS = ("asimd", "sve", "sve2")
# conda-forge builds strace without stack traces, which is why the supervisor traces by itself and unwinds with libdw.
_STACK_READERS = {"elfutils", "libstdcxx", "libgcc", "libzlib", "zstd", "liblzma", "bzip2"}
_IN_CONTAINERS = {"python", "libpython", "libffi", "uv"}
OLDEST_GLIBC = "2.17"
UV = "uv>=0.12.21,<0.14"
# An engine sets this variable to the prefix that has gdb.
GDB_VARIABLE = "ENVDOCTOR_GDB"
_BASH = ("bash", "-eo", "pipefail", "-c")
# The cell's variables, such as LD_PRELOAD and PYTHONPATH, must reach the command but not gdb and its own Python.
_START_GDB = f"""\
prefix=${GDB_VARIABLE} folder=$(mktemp -d)
unset {GDB_VARIABLE}
printf %s "$1" > "$folder/start.py"
shift
{{ echo 'unset $(compgen -e) 2>/dev/null'; export -p; printf '%q ' exec "$@"; }} > "$folder/command"
exec env -i PATH={SYSTEM_PATH} HOME="$folder" TERM="${{TERM:-dumb}}" LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 \\
  "$prefix/bin/gdb" -q -nx -x "$folder/start.py" --args "$BASH" "$folder/command"
"""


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
    zones = install_tools(resolvers, resolvers.conda.solve(host_target(), ["tzdata"])) / "share" / "zoneinfo"
    if not (zones / needed).is_file():
        raise Unavailable(f"timezone cannot be set to {needed}: there is no such zone")
    return zones


def read_cpu_flags(cpuinfo: str | None = None) -> list[str]:
    """Return the notable instruction sets in the text of a /proc/cpuinfo, by default this machine's."""
    if cpuinfo is None:
        cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    words = set(cpuinfo.split())
    return [flag for flag in (*_X86_FLAGS, *_ARM_FLAGS) if flag in words]


def solve_stack_readers(resolvers: Resolvers, subdir: str) -> list[CondaPackage]:
    """Return the libraries that the supervisor needs to read native stacks."""
    return _solve_and_filter(resolvers, subdir, ["elfutils", "libstdcxx"], _STACK_READERS)


def solve_container_tools(resolvers: Resolvers, subdir: str) -> list[CondaPackage]:
    """Return the packages for the tools volume: Python, uv and the libraries that read stacks."""
    specs = ["elfutils", "libstdcxx", "python=3.12", UV]
    return _solve_and_filter(resolvers, subdir, specs, _STACK_READERS | _IN_CONTAINERS)


def solve_gdb(resolvers: Resolvers, subdir: str) -> list[CondaPackage]:
    """Return gdb and all that it needs."""
    return resolvers.conda.solve(CondaTarget(subdir, OLDEST_GLIBC), ["gdb>=14"], forever=True)


def install_tools(resolvers: Resolvers, packages: list[CondaPackage]) -> Path:
    """Return a prefix in the cache that has the packages, for use on this machine."""
    link = partial(resolvers.conda.link, packages, host_target())
    return get_or_build(resolvers.settings.cache, content_hash("tools", packages), link)


def _solve_and_filter(resolvers: Resolvers, subdir: str, specs: list[str], needed: set[str]) -> list[CondaPackage]:
    """Solve `specs`, and keep only the `needed` packages. The others, such as Tk, are never loaded."""
    solved = resolvers.conda.solve(CondaTarget(subdir, OLDEST_GLIBC), specs, forever=True)
    return [package for package in solved if package.name in needed]


def after_build(build: str, command: Sequence[str], *, keep_going: bool) -> list[str]:
    """Return a command that runs the build step, and then `command`. With `keep_going`, also if the build fails."""
    stop = "" if keep_going else 'exit "$code"; '
    failed = f'{{ code=$?; echo "The build failed with exit code $code." >&2; {stop}}}'
    return ["bash", "-c", f'{shlex.join([*_BASH, build])} </dev/null || {failed}; exec "$@"', "bash", *command]


def under_gdb(recipe: Recipe, command: Sequence[str]) -> list[str]:
    """Return a command that runs `command`, or else the recipe's `run`, in gdb until a process crashes."""
    program = Path(__file__).with_name("gdb_program.py").read_text(encoding="utf-8")
    program += f"\nstart({list(recipe.ignore_crashes)!r})\n"
    words = command or [*_BASH, f"exec </dev/null; {recipe.run}"]
    return ["bash", "-c", _START_GDB, "bash", program, *words]
