"""The features of a processor."""

import sys
from pathlib import Path


def read_cpu_flags(cpuinfo: str | None = None) -> list[str]:
    """The instruction sets that prebuilt binaries are known to assume."""
    if cpuinfo is None:
        cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    notable = ("sse4_1", "sse4_2", "avx", "avx2", "fma", "avx512f", "avx512_vnni", "amx_tile", "asimd", "sve", "sve2")
    words = set(cpuinfo.split())
    return [flag for flag in notable if flag in words]
