"""Helpers for packages that both readers use."""

from envdoctor.check.data.model import CheckAxis, CheckData, Component


def list_components(data: CheckData) -> list[Component]:
    """Return every component that is on an axis or pinned, each once."""
    components = []
    for axis in data.axes:
        components += axis.packages
    for pin in data.pins:
        components.append(pin.package)
    return list(dict.fromkeys(components))


def label_version(axis: CheckAxis, package: Component, version: str) -> str:
    """Return the version, with the package's name in front if that value of the axis belongs to another package."""
    return version if axis.get_package(version) in (None, package) else f"{package.name} {version}"
