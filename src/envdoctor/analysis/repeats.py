"""Choose the cells to run again, so that no finding rests on luck. Nothing here runs a cell.

Each function returns the number of attempts to add, by cell id. Only cells whose id is in `allowed` are chosen.
"""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import chain, cycle, islice

from envdoctor.analysis.failures import FailureGroup, group_failures
from envdoctor.analysis.fixes import find_nearest_passes
from envdoctor.analysis.flakiness import MAX_ATTEMPTS, count_next_attempts
from envdoctor.analysis.grid import Grid
from envdoctor.outcome import Outcome

MAX_SPOT_CHECKS = 8


def plan_spot_checks(grid: Grid, allowed: Container[str], attempts: int) -> Counter[str]:
    """Spread a few attempts over failures that look steady and the passes next to them. Either may be luck."""
    attempts = min(attempts, MAX_SPOT_CHECKS)
    failing = []
    for group in group_failures(grid):
        # The other outcomes are too slow to repeat on mere suspicion.
        if group.outcome in (Outcome.FAIL, Outcome.CRASH) and not group.rates and len(group.indexes) < len(grid.cells):
            failing += [index for index in group.indexes if grid.cells[index].id in allowed]
    if not failing or not attempts:
        return Counter()
    # The rarest failures are last, and are the most likely to be chance.
    chosen = failing[:: -max(len(failing) // attempts, 1)][:attempts]
    with_neighbours = chain.from_iterable([index, *find_nearest_passes(grid, index)[:1]] for index in chosen)
    ids = [grid.cells[index].id for index in dict.fromkeys(with_neighbours) if grid.cells[index].id in allowed]
    return Counter(islice(cycle(ids), attempts))


def plan_repeats(grid: Grid, allowed: Container[str], margin: float = 1) -> Counter[str]:
    """Return the next round of attempts for the flaky failures. `margin` multiplies the passes that are needed."""
    repeats: Counter[str] = Counter()
    for group in group_failures(grid):
        if group.rates:
            repeats |= _plan_for_group(grid, group, allowed, margin)
    return repeats


def plan_after_history(grid: Grid, earlier: Grid, allowed: Container[str]) -> Counter[str]:
    """Repeat the cells that were flaky in the earlier run and now look steady."""
    now = {cell.id: cell for cell in grid.cells if cell.id in allowed and not cell.flaky}
    repeats: Counter[str] = Counter()
    for group in group_failures(earlier):
        needed = min(group.passes_needed(), MAX_ATTEMPTS)
        for index in group.indexes:
            cell = now.get(earlier.cells[index].id)
            if cell and earlier.cells[index].flaky:
                repeats |= Counter({cell.id: count_next_attempts(len(cell.attempts), needed)})
    return repeats


def _plan_for_group(grid: Grid, group: FailureGroup, allowed: Container[str], margin: float) -> Counter[str]:
    def raise_to(indexes: Sequence[int], needed: int) -> Counter[str]:
        repeats: Counter[str] = Counter()
        for index in indexes:
            if grid.cells[index].id in allowed:
                repeats[grid.cells[index].id] = count_next_attempts(group.rates[index].attempts, needed)
        return +repeats

    flaky = [index for index, rate in group.rates.items() if rate.flaky]
    without = [index for index, rate in group.rates.items() if not rate.failures]
    needed = group.passes_needed()
    repeats: Counter[str] = Counter()
    if needed <= MAX_ATTEMPTS:
        repeats = raise_to(without, round(needed * margin))
    if group.find_unconfirmed():
        # A rate that is better known needs fewer passes.
        repeats |= raise_to(flaky, needed if repeats else MAX_ATTEMPTS)
    if not repeats and group.failures_needed() <= MAX_ATTEMPTS:
        repeats = raise_to(group.find_always_failing(), group.failures_needed())
    return repeats
