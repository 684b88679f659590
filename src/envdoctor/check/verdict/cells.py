"""Which measured cells a reading stands for."""

import re
from collections.abc import Sequence
from itertools import product
from math import prod

from envdoctor.check.data.model import CheckAxis, CheckCell, CheckData, CheckValue
from envdoctor.check.model import Given
from envdoctor.outcome import Outcome

MAX_COMBINATIONS = 100_000
_EARLY = re.compile(r"[-.](?:alpha|beta|rc|dev|pre|[ab]\d)", re.ASCII)


def fails(cell: CheckCell) -> bool:
    return cell.outcome is not Outcome.PASS or cell.flaky


def installable(cells: Sequence[CheckCell]) -> list[CheckCell]:
    return [cell for cell in cells if cell.outcome is not Outcome.UNINSTALLABLE]


def held(cell: CheckCell, position: int) -> str | None:
    return cell.held[position] if cell.held else None


def extends_at(text: str, value: str, signs: str) -> bool:
    return len(text) > len(value) and text.startswith(value) and text[len(value)] in signs


def _spelling(version: str) -> str:
    """`__version__` often says 2.0.0-rc1 where pip says 2.0.0rc1."""
    return re.sub(r"-rc(?=[0-9])", "rc", re.sub(r"-dev(?=[0-9])", ".dev", version)) if "-" in version else version


def _value_for(axis: CheckAxis, text: str) -> str | None:
    def fits(value: CheckValue) -> bool:
        # 5.0.0-alpha comes before 5.0.0, and is not a build of it.
        build = extends_at(text, value.name, value.extends_at) and not _EARLY.match(text, len(value.name))
        return build or _spelling(value.name) == _spelling(text)

    return max((value.name for value in axis.values if fits(value)), key=len, default=None)


def fitting(guide: CheckData, cells: Sequence[CheckCell], position: int, text: str) -> list[CheckCell]:
    """The cells labelled with this reading, or that really held it."""
    name, version = _value_for(guide.axes[position], text), _spelling(text)
    return [
        cell
        for cell in cells
        if (name is not None and cell.values[position] == name) or _spelling(held(cell, position) or "") == version
    ]


def narrowed(guide: CheckData, cells: Sequence[CheckCell], given: Given) -> list[CheckCell]:
    for position, text in given.items():
        cells = fitting(guide, cells, position, text)
    return list(cells)


def has_gaps(guide: CheckData, cells: Sequence[CheckCell], unread: Sequence[int]) -> bool:
    """Whether some allowed combination of the unread axes has no result among these cells."""
    choices = [[value.name for value in guide.axes[position].values] for position in unread]
    if prod(map(len, choices)) > MAX_COMBINATIONS:
        return True
    covered = {tuple(cell.values[position] for position in unread) for cell in cells}
    names = [axis.name for axis in guide.axes]
    read = dict(zip(names, cells[0].values, strict=True))

    def excluded(row: tuple[str, ...]) -> bool:
        values = read | {names[position]: value for position, value in zip(unread, row, strict=True)}
        return any(all(values.get(axis) in out for axis, out in entry.items()) for entry in guide.excluded)

    return any(row not in covered and not excluded(row) for row in product(*choices))
