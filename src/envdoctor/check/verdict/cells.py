"""Find the measured cells that match a user's configuration."""

import re
from collections.abc import Sequence
from itertools import product
from math import prod

from envdoctor.check.data.model import CheckAxis, CheckCell, CheckData
from envdoctor.check.model import AxisValues
from envdoctor.outcome import Outcome

MAX_COMBINATIONS = 100_000
_PRERELEASE = re.compile(r"[-.](?:alpha|beta|rc|dev|pre|[ab]\d)", re.ASCII)


def is_failing(cell: CheckCell) -> bool:
    """Return whether the cell failed in any attempt."""
    return cell.outcome is not Outcome.PASS or cell.flaky


def filter_installable(cells: Sequence[CheckCell]) -> list[CheckCell]:
    """Return the cells whose environment could be installed."""
    return [cell for cell in cells if cell.outcome is not Outcome.UNINSTALLABLE]


def get_exact_version(cell: CheckCell, position: int) -> str | None:
    """Return the exact version that the cell had on an axis, if that says more than the value's name."""
    return cell.held[position] if cell.held else None


def is_extension(text: str, value: str, separators: str) -> bool:
    """Return whether `text` is `value` followed by one of the separators, as 7.3.0 is an extension of 7."""
    return len(text) > len(value) and text.startswith(value) and text[len(value)] in separators


def _normalize_version(version: str) -> str:
    """Spell a version as pip does. `__version__` often says 2.0.0-rc1 where pip says 2.0.0rc1."""
    if "-" not in version:
        return version
    version = re.sub(r"-dev(?=[0-9])", ".dev", version)
    return re.sub(r"-rc(?=[0-9])", "rc", version)


def _match_axis_value(axis: CheckAxis, text: str) -> str | None:
    """Return the longest value of the axis that the text equals or is a build of."""
    names = []
    for value in axis.values:
        # 5.0.0-alpha comes before 5.0.0, and is not a build of it.
        is_build = is_extension(text, value.name, value.extends_at) and not _PRERELEASE.match(text, len(value.name))
        if is_build or _normalize_version(value.name) == _normalize_version(text):
            names.append(value.name)
    return max(names, key=len, default=None)


def filter_by_value(data: CheckData, cells: Sequence[CheckCell], position: int, text: str) -> list[CheckCell]:
    """Return the cells whose value or exact version on one axis matches the text."""
    name = _match_axis_value(data.axes[position], text)
    version = _normalize_version(text)
    matching = []
    for cell in cells:
        has_value = name is not None and cell.values[position] == name
        if has_value or _normalize_version(get_exact_version(cell, position) or "") == version:
            matching.append(cell)
    return matching


def filter_by_values(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> list[CheckCell]:
    """Return the cells that match on every axis that was read."""
    for position, text in given.items():
        cells = filter_by_value(data, cells, position, text)
    return list(cells)


def list_unread_axes(data: CheckData, given: AxisValues) -> list[int]:
    """Return the positions of the axes for which no value was read."""
    return [position for position in range(len(data.axes)) if position not in given]


def has_gaps(data: CheckData, cells: Sequence[CheckCell], unread: Sequence[int]) -> bool:
    """Return whether some allowed combination of the unread axes has no result among these cells."""
    choices = []
    for position in unread:
        choices.append([value.name for value in data.axes[position].values])
    if prod(map(len, choices)) > MAX_COMBINATIONS:
        return True
    covered = set()
    for cell in cells:
        covered.add(tuple(cell.values[position] for position in unread))
    names = [axis.name for axis in data.axes]
    values = dict(zip(names, cells[0].values, strict=True))
    for combination in product(*choices):
        if combination in covered:
            continue
        for position, value in zip(unread, combination, strict=True):
            values[names[position]] = value
        if not _is_excluded(data, values):
            return True
    return False


def _is_excluded(data: CheckData, values: dict[str, str | None]) -> bool:
    return any(all(values.get(axis) in listed for axis, listed in entry.items()) for entry in data.excluded)
