"""The platform that conda packages are solved for."""

import os
import sys

import msgspec

from envdoctor.util.platforms import host_architecture


class CondaTarget(msgspec.Struct, frozen=True):
    """A conda platform, such as linux-64. `glibc` is None on other systems than Linux."""

    subdir: str
    glibc: str | None


def linux_target(machine: str, glibc: str) -> CondaTarget:
    """Return the target for a Linux with this architecture and glibc version."""
    return CondaTarget("linux-64" if machine == "x86_64" else f"linux-{machine}", glibc)


def host_target() -> CondaTarget:
    """Return the target for this machine."""
    if sys.platform == "darwin":
        return CondaTarget("osx-arm64" if host_architecture() == "aarch64" else "osx-64", None)
    return linux_target(host_architecture(), (os.confstr("CS_GNU_LIBC_VERSION") or "glibc 2.17").split()[-1])
