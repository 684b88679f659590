"""Compare a cell's pins, the versions that it had apart from its axes, with what the user has."""

from envdoctor.check.data.model import CheckCell, CheckData, Component
from envdoctor.check.model import UserConfig

Pin = tuple[Component, str]


def get_pins(data: CheckData, cell: CheckCell) -> list[Pin]:
    """Return the cell's pinned components with their versions."""
    return [data.pins[index] for index in data.settings[cell.setting].pins]


def minor_version(version: str) -> str:
    """Return the first two parts of a version: 3.11 for 3.11.4."""
    return ".".join(version.split(".")[:2])


def versions_differ(package: Component, one: str, other: str) -> bool:
    """Return whether two versions of a component differ. For Python, the patch level is ignored."""
    return minor_version(one) != minor_version(other) if package.kind == "python" else one != other


def find_different_pins(data: CheckData, cell: CheckCell, config: UserConfig) -> list[Pin]:
    """Return the pins for which the user is known to have something else."""
    pins = []
    for package, version in get_pins(data, cell):
        if package.key in config.installed and versions_differ(package, config.installed[package.key], version):
            pins.append((package, version))
    return pins


def find_unmet_pins(data: CheckData, cell: CheckCell, config: UserConfig) -> list[Pin]:
    """Return the pins, apart from Python, that the user is not known to have."""
    pins = []
    for package, version in get_pins(data, cell):
        if package.kind != "python" and config.installed.get(package.key) != version:
            pins.append((package, version))
    return pins
