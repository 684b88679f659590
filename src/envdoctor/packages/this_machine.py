import os
import platform
import sys
from pathlib import Path

from envdoctor.packages.conda import Target
from envdoctor.platforms import machine_name


def arch() -> str:
    return machine_name(platform.machine())


def linux_target(machine: str, glibc: str) -> Target:
    return Target("linux-64" if machine == "x86_64" else f"linux-{machine}", glibc)


def conda_target() -> Target:
    if sys.platform == "darwin":
        return Target("osx-arm64" if arch() == "aarch64" else "osx-64", None)
    return linux_target(arch(), (os.confstr("CS_GNU_LIBC_VERSION") or "glibc 2.17").split()[-1])


def cpu_flags(cpuinfo: str | None = None) -> list[str]:
    """The instruction sets that prebuilt binaries are known to assume."""
    if cpuinfo is None:
        cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    notable = ("sse4_1", "sse4_2", "avx", "avx2", "fma", "avx512f", "avx512_vnni", "amx_tile", "asimd", "sve", "sve2")
    words = set(cpuinfo.split())
    return [flag for flag in notable if flag in words]
