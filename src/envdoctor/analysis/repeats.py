"""Choose the cells to run again, so that no finding rests on luck. Nothing here runs a cell.

Each function returns the number of attempts to add, by cell id. Only cells whose id is in `allowed` are chosen.
"""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import cycle, islice

from envdoctor.analysis.failures import FailureGroup, group_failures
from envdoctor.analysis.grid import Grid
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.search.chance import MAX_ATTEMPTS, count_missing_runs, count_next_attempts

# About what it takes to start an attempt, on the slower engine.
_START_SECONDS = 0.25


def plan_checks(grid: Grid, earlier: Grid, allowed: Container[str], seconds: float, *, is_alone: bool) -> Counter[str]:
    """Repeat the failures that look steady, and the passes that follow a doubtful failure, within some seconds.

    A run `is_alone` if it is neither compared with another nor merged. A failure of all its cells then implies nothing.
    """
    wanted = [
        ([grid.cells[index] for index in group.indexes], group.missing_checks)
        for group in group_failures(grid)
        if group.missing_checks and not (is_alone and len(group.indexes) == len(grid.cells))
    ]
    doubtful = {cell.id: cell for cell in earlier.cells if cell.may_be_flaky}
    for cell in grid.cells:
        if cell.outcome is Outcome.PASS and cell.id in doubtful:
            wanted.append(([cell], count_missing_runs(len(cell.attempts) - 1, len(doubtful[cell.id].attempts) - 1)))
    repeats: Counter[str] = Counter()
    for cells, count in sorted(wanted, key=lambda item: item[1] * _estimate_seconds(item[0][0])):
        count = max(count - sum(repeats[cell.id] for cell in cells), 0)
        cells = [cell for cell in cells if cell.id in allowed]
        chosen = list(islice(cycle(cells[:: max(len(cells) // max(count, 1), 1)]), count))
        # A few more timeouts would take all the time, and still rule out nothing.
        if chosen and chosen[0].outcome is Outcome.TIMEOUT and sum(map(_estimate_seconds, chosen)) > seconds:
            continue
        for cell in chosen:
            if _estimate_seconds(cell) <= seconds:
                seconds -= _estimate_seconds(cell)
                repeats[cell.id] += 1
    return repeats


def _estimate_seconds(cell: CellResult) -> float:
    return _START_SECONDS + min((attempt.seconds + attempt.build_seconds for attempt in cell.attempts), default=0)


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
