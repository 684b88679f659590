"""The conda-forge packages that envdoctor itself needs beside an environment."""

from envdoctor.engines.making import Supplies
from envdoctor.packages.conda import Package, Target

# conda-forge builds strace without stack traces, which is why the supervisor traces by itself and unwinds with libdw.
_STACK_READERS = {"elfutils", "libstdcxx", "libgcc", "libzlib", "zstd", "liblzma", "bzip2"}
_IN_CONTAINERS = {"python", "libpython", "libffi", "uv"}
OLDEST_GLIBC = "2.17"


def stack_readers(supplies: Supplies, subdir: str) -> list[Package]:
    return _only(supplies, subdir, ["elfutils", "libstdcxx"], _STACK_READERS)


def container_tools(supplies: Supplies, subdir: str) -> list[Package]:
    specs = ["elfutils", "libstdcxx", "python=3.12", "uv>=0.12.21,<0.14"]
    return _only(supplies, subdir, specs, _STACK_READERS | _IN_CONTAINERS)


def _only(supplies: Supplies, subdir: str, specs: list[str], needed: set[str]) -> list[Package]:
    """Most of their dependencies serve parts that are never loaded, such as a debuginfo server and Tk."""
    solved = supplies.conda.solve(Target(subdir, OLDEST_GLIBC), specs, forever=True)
    return [package for package in solved if package.name in needed]
