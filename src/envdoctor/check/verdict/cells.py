"""Find the measured cells that match a user's configuration."""

import re
from collections.abc import Sequence

from envdoctor.check.data.model import LIMITS, CheckAxis, CheckCell, CheckData, FixCommand
from envdoctor.check.model import AxisValues
from envdoctor.check.pasted.text import rewrite
from envdoctor.check.pasted.versions import NOT_A_BUILD, SPELLING_RULES
from envdoctor.outcome import Outcome


def is_failing(cell: CheckCell) -> bool:
    """Return whether the cell failed in any attempt."""
    return cell.outcome is not Outcome.PASS or cell.flaky


def filter_installable(cells: Sequence[CheckCell]) -> list[CheckCell]:
    """Return the cells whose environment could be installed."""
    return [cell for cell in cells if cell.outcome is not Outcome.UNINSTALLABLE]


def is_extension(text: str, value: str, separators: str = ".-+") -> bool:
    """Return whether `text` is `value` followed by one of the separators, as 7.3.0 is an extension of 7."""
    return len(text) > len(value) and text.startswith(value) and text[len(value)] in separators


def _match_axis_value(axis: CheckAxis, spellings: set[str], text: str) -> str | None:
    """Return the longest value of the axis that the text equals or is a build of."""
    names = []
    for value in axis.values:
        is_build = is_extension(text, value.name, value.extends_at) and not re.search(
            NOT_A_BUILD, text[len(value.name) :]
        )
        if is_build or value.name in spellings:
            names.append(value.name)
    return max(names, key=len, default=None)


def filter_by_values(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> list[CheckCell]:
    """Return the cells whose value or exact version matches on every axis that was read."""
    for position, text in given.items():
        spellings = {text, rewrite(SPELLING_RULES, text)}
        name = _match_axis_value(data.axes[position], spellings, text)
        matching = []
        for cell in cells:
            if (name is not None and cell.values[position] == name) or (cell.held and cell.held[position] in spellings):
                matching.append(cell)
        cells = matching
    return list(cells)


def select_measured_values(data: CheckData, cells: Sequence[CheckCell], given: AxisValues) -> AxisValues:
    """Return those of the user's values that some cell has."""
    return {position: text for position, text in given.items() if filter_by_values(data, cells, {position: text})}


def list_unread_axes(data: CheckData, given: AxisValues) -> list[int]:
    """Return the positions of the axes for which no value was read."""
    return [position for position in range(len(data.axes)) if position not in given]


def find_fixes(data: CheckData, cells: Sequence[CheckCell], candidates: Sequence[CheckCell]) -> list[FixCommand]:
    """Return the smallest changes that pass, whichever of `candidates` the user really has."""
    passing = {tuple(cell.values) for cell in cells if not (is_failing(cell) or cell.unconfirmed)}
    proposals: dict[str, FixCommand] = {}
    for cell in candidates:
        for index in cell.fixes:
            proposals.setdefault(str(data.fixes[index].change), data.fixes[index])
    working = []
    for fix in list(proposals.values())[: LIMITS["tried"]]:
        if all(_apply_fix(data, fix, cell) in passing for cell in candidates):
            working.append(fix)
    return sorted(working, key=lambda fix: len(fix.change))[: LIMITS["fixes"]]


def _apply_fix(data: CheckData, fix: FixCommand, cell: CheckCell) -> tuple[str | None, ...]:
    return tuple(fix.change.get(axis.name, value) for axis, value in zip(data.axes, cell.values, strict=True))
