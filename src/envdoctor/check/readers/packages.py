"""From a package's version to the value of its axis."""

from envdoctor.check.data.model import CheckAxis, CheckData, Component


def packages_in(guide: CheckData) -> list[Component]:
    on_axes = (package for axis in guide.axes for package in axis.packages)
    return list(dict.fromkeys([*on_axes, *(package for package, _ in guide.pins)]))


def labelled(axis: CheckAxis, package: Component, version: str) -> str:
    """Where packages share an axis, one's version must not pass for the other's."""
    owner = next((value.package for value in axis.values if value.name == version), None)
    return f"{package.name} {version}" if owner and owner != package else version
