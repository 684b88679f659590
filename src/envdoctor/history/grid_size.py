"""Count the cells that a matrix has, measured or not."""

from collections import Counter

from envdoctor.history.stored_runs import StoredRun
from envdoctor.matrix.expand.product import TooComplexError, count_allowed
from envdoctor.matrix.model import Values
from envdoctor.results.model import Results


def find_grid_axes(run: StoredRun | Results) -> dict[str, list[str]]:
    """Return the axes without the values that only `include` adds."""
    axes = {}
    for axis, values in run.axes.items():
        known = run.axis_info[axis].values if axis in run.axis_info else {}
        axes[axis] = [value for value in values if not (value in known and known[value].included)]
    return axes


def count_combinations(run: StoredRun | Results, fixed: Values) -> int:
    """Return how many combinations with the `fixed` values are not excluded, or 0 if that is too hard to count."""
    excluded = []
    for entry in run.excluded:
        if entry and entry.keys() <= run.axes.keys():
            excluded.append({name: frozenset(values) for name, values in entry.items()})
    try:
        return count_allowed(find_grid_axes(run) | {axis: [value] for axis, value in fixed.items()}, excluded)
    except TooComplexError:
        return 0


def count_cells(results: Results) -> int:
    """Return the number of cells in the whole matrix, whatever --only, --pairwise or --shard selected."""
    known = len({*(cell.id for cell in results.cells), *results.pending})
    if results.grid_size is not None:
        return max(known, results.grid_size)
    return known if _may_have_included_values(results) else max(known, count_combinations(results, {}))


def _may_have_included_values(results: Results) -> bool:
    """Return whether results with no stored size look complete, with values that `include` gave to a single cell."""
    uses = Counter(pair for cell in results.cells for pair in cell.values.items())
    counts = [uses[axis, value] for axis, values in results.axes.items() for value in values]
    return min(counts, default=0) == 1
