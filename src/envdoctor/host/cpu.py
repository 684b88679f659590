"""Read the features of a processor."""

import sys
from pathlib import Path

# The instruction sets that prebuilt binaries are known to assume.
_NOTABLE_FLAGS = (
    "sse4_1",
    "sse4_2",
    "avx",
    "avx2",
    "fma",
    "avx512f",
    "avx512_vnni",
    "amx_tile",
    "asimd",
    "sve",
    "sve2",
)


def read_cpu_flags(cpuinfo: str | None = None) -> list[str]:
    """Return the notable instruction sets in the text of a /proc/cpuinfo, by default this machine's."""
    if cpuinfo is None:
        cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    words = set(cpuinfo.split())
    return [flag for flag in _NOTABLE_FLAGS if flag in words]
