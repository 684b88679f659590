"""The conda-forge packages that envdoctor itself needs beside an environment."""

from functools import partial
from pathlib import Path

from envdoctor.engines.build import Resolvers
from envdoctor.engines.cache import get_or_build
from envdoctor.packages.conda.installer import CondaPackage, CondaTarget, host_target
from envdoctor.util.fs import content_hash

# conda-forge builds strace without stack traces, which is why the supervisor traces by itself and unwinds with libdw.
_STACK_READERS = {"elfutils", "libstdcxx", "libgcc", "libzlib", "zstd", "liblzma", "bzip2"}
_IN_CONTAINERS = {"python", "libpython", "libffi", "uv"}
OLDEST_GLIBC = "2.17"
UV = "uv>=0.12.21,<0.14"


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


def install(resolvers: Resolvers, packages: list[CondaPackage]) -> Path:
    """Return a prefix in the cache that has the packages, for use on this machine."""
    link = partial(resolvers.conda.link, packages, host_target())
    return get_or_build(resolvers.settings.cache, content_hash("tools", packages), link)


def _solve_and_filter(resolvers: Resolvers, subdir: str, specs: list[str], needed: set[str]) -> list[CondaPackage]:
    """Solve `specs`, and keep only the `needed` packages. The others, such as Tk, are never loaded."""
    solved = resolvers.conda.solve(CondaTarget(subdir, OLDEST_GLIBC), specs, forever=True)
    return [package for package in solved if package.name in needed]
