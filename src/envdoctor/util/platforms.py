"""Convert between the kernel's and Docker's names for a processor architecture."""

import platform

_DOCKER_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
_KERNEL_NAMES = {docker: kernel for kernel, docker in _DOCKER_NAMES.items()}


def machine_name(architecture: str) -> str:
    """Return the kernel's name, such as `x86_64`, given either name."""
    return _KERNEL_NAMES.get(architecture, architecture)


def platform_name(system: str, architecture: str) -> str:
    """Return Docker's platform name, such as `linux/amd64`, given either name."""
    return f"{system}/{_DOCKER_NAMES.get(architecture, architecture)}".lower()


def host_platform() -> str:
    """Return Docker's name for this machine's platform."""
    return platform_name(platform.system(), platform.machine())


def host_architecture() -> str:
    """Return the kernel's name for this machine's architecture."""
    return machine_name(platform.machine())
