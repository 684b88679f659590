"""Tell the grid from the cells that `include` adds, and count the cells that a matrix has, measured or not."""

from collections import Counter
from collections.abc import Mapping, Sequence

from envdoctor.matrix.expand.product import TooComplexError, count_allowed
from envdoctor.results.model import AxisInfo, CellResult, Results

Axes = dict[str, list[str]]


def drop_included_values(axes: Axes, axis_info: Mapping[str, AxisInfo]) -> Axes:
    """Return the axes without the values that only `include` adds."""
    kept = {}
    for axis, values in axes.items():
        known = axis_info.get(axis, AxisInfo()).values
        kept[axis] = [value for value in values if not (value in known and known[value].included)]
    return kept


def find_grid_axes(results: Results) -> Axes:
    """Return the values that are combined with each other. A matrix that has only `include` has none."""
    if results.grid_size is not None and not results.axis_info:
        return {axis: [] for axis in results.axes}
    return drop_included_values(results.axes, results.axis_info)


def split_cells(results: Results) -> tuple[list[CellResult], list[CellResult]]:
    """Return the cells of the grid, and those that `include` added."""
    axes = {axis: set(values) for axis, values in find_grid_axes(results).items()}
    inside: list[CellResult] = []
    outside: list[CellResult] = []
    for cell in results.cells:
        # A cell that `include` made has its extra keys in its id.
        fits = cell.id.count("=") == len(axes) and all(cell.values.get(axis) in axes[axis] for axis in axes)
        (inside if fits else outside).append(cell)
    return inside, outside


def count_combinations(axes: Axes, excluded: Sequence[Axes]) -> int:
    """Return how many combinations are not excluded, or 0 if that is too hard to count."""
    entries = [entry for entry in excluded if entry and entry.keys() <= axes.keys()]
    try:
        return count_allowed(axes, [{axis: frozenset(values) for axis, values in entry.items()} for entry in entries])
    except TooComplexError:
        return 0


def count_cells(results: Results) -> int:
    """Return the number of cells in the whole matrix, whatever --only, --pairwise or --shard selected."""
    known = len({*(cell.id for cell in results.cells), *results.pending})
    if results.grid_size is not None:
        return max(known, results.grid_size)
    # Older results do not say what `include` added. A value that only one cell has may be from there.
    uses = Counter(pair for cell in results.cells for pair in cell.values.items())
    if min((uses[axis, value] for axis, values in results.axes.items() for value in values), default=0) == 1:
        return known
    return max(known, count_combinations(find_grid_axes(results), results.excluded))
