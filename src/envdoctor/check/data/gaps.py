"""Find the allowed combinations of a matrix that have no result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from envdoctor.results.model import CellResult, Results

MAX_GAPS = 2000
_Exclusion = dict[str, list[str]]


def find_gaps(results: Results, cells: Sequence[CellResult]) -> list[list[str]]:
    """Return the values of the first axes for each part of the grid that none of the cells is in.

    If there are too many, the whole grid is returned as one gap. That can only make an answer more careful.
    """
    gaps = list(islice(_walk(list(results.axes.items()), cells, results.excluded, []), MAX_GAPS + 1))
    return [[]] if len(gaps) > MAX_GAPS else gaps


def _walk(
    axes: list[tuple[str, list[str]]], cells: Sequence[CellResult], exclusions: list[_Exclusion], start: list[str]
) -> Iterator[list[str]]:
    """Yield the gaps that begin with `start`. Each exclusion holds only its conditions that are still open."""
    if {} in exclusions:
        return
    if not axes or not (cells or exclusions):
        if not cells:
            yield start
        return
    axis, values = axes[0]
    cells_by_value = defaultdict(list)
    for cell in cells:
        cells_by_value[cell.values.get(axis)].append(cell)
    for value in values:
        still_open = []
        for exclusion in exclusions:
            if value in exclusion.get(axis, [value]):
                still_open.append({name: listed for name, listed in exclusion.items() if name != axis})
        yield from _walk(axes[1:], cells_by_value[value], still_open, [*start, value])
