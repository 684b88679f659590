"""Choose the versions of a cell's lock that a user's are compared with."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from envdoctor.check.data.model import CheckAxis, Component, Pin
from envdoctor.matrix.recipe import Recipe
from envdoctor.results.model import CellResult
from envdoctor.util.package_names import canonical_name
from envdoctor.util.versions import minor_version

# `pip freeze` leaves these out, so they cannot tell one day's resolution from another's.
_INSTALLERS = ("pip", "setuptools", "wheel")
# The first number, or the first two of 0.x. A year, as in certifi 2024.2.2 or attrs 23.1, is not a series.
_SERIES = re.compile(r"(?!\d{4}|(?:1[89]|2\d)\b)(?:0\.)?\d+(?=\.|$)")


def list_pins(axes: Sequence[CheckAxis], cells: Sequence[CellResult]) -> list[list[Pin]]:
    """Return the pins of each cell. Packages that an axis varies are left out."""
    varied = {package.key for axis in axes for package in axis.packages}
    dated = _find_dated_packages(cells) if any(axis.is_date for axis in axes) else set()
    make_pin = cache(partial(_make_pin, dated))
    by_cell = ([make_pin(*entry) for entry in _read_lock(cell)] for cell in cells)
    return [[pin for pin in pins if pin.package.key not in varied] for pins in by_cell]


def _find_dated_packages(cells: Sequence[CellResult]) -> set[str]:
    """Return the pip packages that are not the same in every cell that was installed."""
    locks = [cell.lock.pip for cell in cells if cell.evidence]
    names = set().union(*locks).difference(_INSTALLERS)
    return {name for name in names if len({lock.get(name) for lock in locks}) > 1}


def _read_lock(cell: CellResult) -> Iterator[tuple[str, str, str, bool, bool]]:
    """Yield each package's kind, name and version, whether its series matters, and whether the recipe names it.

    The series of system libraries does not matter, because they differ on every machine.
    """
    lock, recipe = cell.lock, cell.recipe or Recipe("")
    environment = recipe.environment
    named = set(map(canonical_name, (*environment.pip.named, *environment.conda))).difference(_INSTALLERS)
    python = lock.conda.get("python") or lock.system_python
    if python:
        yield "python", "python", python, True, False
    for name, version in lock.pip.items():
        if name not in ("pip", "wheel"):
            yield "pip", name, version, True, name in named
    # If the recipe names no conda package, the others are only what Python itself needs.
    for name, version in lock.conda.items() if environment.conda else ():
        if name not in ("python", *_INSTALLERS) and name not in lock.pip:
            yield "conda", name, version, "py" in lock.conda_builds.get(name, ""), canonical_name(name) in named
    for name in (spec.partition("=")[0] for spec in environment.apt):
        if name in lock.apt:
            yield "apt", name, lock.apt[name], False, False
    for name, value in recipe.machine.items():
        yield "machine", name, value, False, False


def _make_pin(dated: set[str], kind: str, name: str, version: str, has_series: bool, named: bool) -> Pin:
    major = _SERIES.match(version) if has_series else None
    series = f"{minor_version(version)}." if kind == "python" else f"{major[0]}." if major else ""
    return Pin(Component(kind, name, f"{kind}:{name}"), version, series, named, kind == "pip" and name in dated)
