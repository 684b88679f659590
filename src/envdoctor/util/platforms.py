"""One processor has two names: the kernel's, and Docker's."""

import platform

_DOCKER_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
_KERNEL_NAMES = {docker: kernel for kernel, docker in _DOCKER_NAMES.items()}


def machine_name(architecture: str) -> str:
    """`x86_64`, from either name."""
    return _KERNEL_NAMES.get(architecture, architecture)


def platform_name(system: str, architecture: str) -> str:
    """`linux/amd64`, from either name."""
    return f"{system}/{_DOCKER_NAMES.get(architecture, architecture)}".lower()


def host_architecture() -> str:
    return machine_name(platform.machine())
