"""Choose the versions of a cell's lock that a user's are compared with."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from envdoctor.check.data.model import CheckAxis, Component, Pin
from envdoctor.matrix.model import AxisTarget
from envdoctor.results.model import CellResult
from envdoctor.util.package_names import requirement_name
from envdoctor.util.versions import minor_version

# `pip freeze` leaves these out, so they cannot tell one day's resolution from another's.
_INSTALLERS = ("pip", "setuptools", "wheel")
# The first number, or the first two of 0.x. A year, as in certifi 2024.2.2 or attrs 23.1, is not a series.
_SERIES = re.compile(r"(?!\d{4}|(?:1[89]|2\d)\b)(?:0\.)?\d+(?=\.|$)")


def list_pins(axes: Sequence[CheckAxis], cells: Sequence[CellResult]) -> list[list[Pin]]:
    """Return the pins of each cell. Packages that an axis varies are left out."""
    varied = {package.key for axis in axes for package in axis.packages}
    dated = _find_dated_packages(cells) if any(axis.is_date for axis in axes) else set()
    pins: dict[tuple[str, str, str, bool], Pin] = {}
    by_cell = []
    for cell in cells:
        own = []
        for entry in _read_lock(cell):
            if entry not in pins:
                pins[entry] = _make_pin(*entry, dated)
            if pins[entry].package.key not in varied:
                own.append(pins[entry])
        by_cell.append(own)
    return by_cell


def _find_dated_packages(cells: Sequence[CellResult]) -> set[str]:
    """Return the pip packages that are not the same in every cell that was installed."""
    locks = [cell.lock.pip for cell in cells if cell.evidence]
    versions = defaultdict(set)
    for name in set().union(*locks).difference(_INSTALLERS):
        for lock in locks:
            versions[name].add(lock.get(name))
    return {name for name, found in versions.items() if len(found) > 1}


def _read_lock(cell: CellResult) -> Iterator[tuple[str, str, str, bool]]:
    """Yield each package's kind, name and version, and whether another major version of it forbids a verdict.

    That is not so for system libraries that came along as dependencies, because they differ on every machine.
    """
    lock = cell.lock
    conda = {requirement_name(spec) for spec in cell.recipe.environment.conda} if cell.recipe else set()
    apt = {spec.partition("=")[0] for spec in cell.recipe.environment.apt} if cell.recipe else set()
    for name, version in lock.pip.items():
        if name not in ("pip", "wheel"):
            yield "pip", name, version, True
    for name, version in lock.conda.items():
        # If the recipe names no conda package, the others are only what Python itself needs.
        if name == "python" or (conda and name not in _INSTALLERS and name not in lock.pip):
            yield "conda", name, version, name in conda or "py" in lock.conda_builds.get(name, "")
    for name, version in lock.apt.items():
        if name in apt:
            yield "apt", name, version, False
    for name, value in cell.recipe.machine.items() if cell.recipe else ():
        yield "machine", name, value, False


def _make_pin(kind: str, name: str, version: str, is_strict: bool, dated: set[str]) -> Pin:
    package = Component.from_target(AxisTarget(kind, name))  # type: ignore[arg-type]
    is_python = package.kind == "python"
    series = _SERIES.match(version) if is_strict or is_python else None
    same = minor_version(version) + "." if is_python else None
    return Pin(package, version, f"{series[0]}." if series else "", same, kind == "pip" and name in dated)
