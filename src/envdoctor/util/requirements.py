"""Read the requirements of a Python package."""

from collections.abc import Iterable
from contextlib import suppress

from packaging.requirements import Requirement

from envdoctor.util.platforms import host_architecture
from envdoctor.util.versions import minor_version


def python_markers(python: str | None) -> dict[str, str]:
    """Return the values of environment markers (PEP 508) for a Python. `3.12` stands for its latest release."""
    if not python:
        return {}
    full = ".".join([*python.split("."), "99"][:3])
    return {"python_version": minor_version(python), "python_full_version": full, "implementation_version": full}


def linux_markers(python: str | None) -> dict[str, str]:
    """Return the values of environment markers for a Python on Linux, whatever this machine is."""
    system = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
    return python_markers(python) | system | {"platform_machine": host_architecture()}


def parse_requirements(lines: Iterable[str], markers: dict[str, str]) -> list[Requirement]:
    """Return the requirements that apply with no extra. Markers that are not given are this machine's."""
    requirements = []
    for line in lines:
        with suppress(ValueError):  # old packages have requirements that are no longer valid
            requirement = Requirement(line.strip())
            if not requirement.marker or requirement.marker.evaluate(markers | {"extra": ""}):
                requirements.append(requirement)
    return requirements
