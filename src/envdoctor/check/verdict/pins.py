"""What a cell held apart from its axes, compared with what the user has."""

from envdoctor.check.data.model import CheckCell, CheckData, Component
from envdoctor.check.model import UserConfig

Pin = tuple[Component, str]


def pins_of(guide: CheckData, cell: CheckCell) -> list[Pin]:
    return [guide.pins[index] for index in guide.settings[cell.setting].pins]


def series(version: str) -> str:
    return ".".join(version.split(".")[:2])


def differs(package: Component, one: str, other: str) -> bool:
    return series(one) != series(other) if package.kind == "python" else one != other


def other_pins(guide: CheckData, cell: CheckCell, reading: UserConfig) -> list[Pin]:
    """Those where the user is known to have something else."""
    return [
        (package, version)
        for package, version in pins_of(guide, cell)
        if differs(package, reading.installed.get(package.key, version), version)
    ]


def unmet_pins(guide: CheckData, cell: CheckCell, reading: UserConfig) -> list[Pin]:
    """The packages that the user is not known to have."""
    return [
        (package, version)
        for package, version in pins_of(guide, cell)
        if package.kind != "python" and reading.installed.get(package.key) != version
    ]
