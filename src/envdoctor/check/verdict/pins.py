"""Compare a cell's pins, the versions that it had apart from its axes, with what the user has."""

from collections.abc import Sequence

from envdoctor.check.data.model import CheckCell, CheckData, Pin
from envdoctor.check.data.sentences import say
from envdoctor.check.model import UserConfig
from envdoctor.check.verdict.unmeasured import make_sort_key


def get_pins(data: CheckData, cell: CheckCell) -> list[Pin]:
    """Return the cell's pins."""
    return [data.pins[index] for index in data.settings[cell.setting].pins]


def find_different_pins(data: CheckData, cell: CheckCell, config: UserConfig) -> list[Pin]:
    """Return the pins for which the user is known to have something else."""
    pins = []
    for pin in get_pins(data, cell):
        yours = config.installed.get(pin.package.key, pin.version)
        if yours != pin.version and not (pin.same and f"{yours}.".startswith(pin.same)):
            pins.append(pin)
    return pins


def is_other_series(pin: Pin, config: UserConfig) -> bool:
    """Return whether the user has the package in another major series. Of the 0.x series, only a newer one counts."""
    yours = config.installed[pin.package.key]
    if not config.has(pin.package.key) or f"{yours}.".startswith(pin.series):
        return False
    return not pin.series.startswith("0.") or make_sort_key(yours) > make_sort_key(pin.version)


def describe_pins(pins: Sequence[Pin], config: UserConfig) -> list[str]:
    """Return each pin's version beside the user's."""
    return [
        say("yours", name=pin.package.name, version=pin.version, yours=config.installed[pin.package.key])
        for pin in pins
    ]
