"""Run what the findings still need: more attempts against luck, and more cells after --pairwise.

Each `_plan` function returns the number of attempts to add, by cell id. Only cells in `allowed` are chosen.
"""

import logging
import time
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import cycle, islice

from msgspec.structs import replace

from envdoctor.analysis.conditions import Condition, ConditionFinder
from envdoctor.analysis.failures import FailureGroup, build_grid, group_failures
from envdoctor.analysis.grid import Grid, cell_indexes, unite
from envdoctor.analysis.variations import compute_variations
from envdoctor.evidence.samples import is_timed
from envdoctor.history.predecessors import inherit_results
from envdoctor.matrix.model import Cell, Matrix, Values
from envdoctor.matrix.selectors import Selector
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.runner.execute import Execution
from envdoctor.runner.plan import Plan, find_cell_at
from envdoctor.search.chance import MAX_ATTEMPTS, SECONDS_FOR_CHECKS, count_missing_runs, count_next_attempts
from envdoctor.util.text import pluralize

log = logging.getLogger(__name__)

# The stage may take this many times as long as the cells themselves did, and always has the minimum.
_TIME_FACTOR = 10
_MIN_SECONDS = 600
_MIN_FOLLOW_UPS = 60
# A merge counts the failures of all shards, and may then need more passes than one shard did.
_SHARD_MARGIN = 1.5
_LATER_TIMINGS = 2
# How many suggestions are looked at for one question. Some are excluded, and some could not be installed.
_MAX_SUGGESTIONS = 12
# About what it takes to start an attempt, on the slower engine.
_START_SECONDS = 0.25


class Confirmation:
    """Runs rounds of attempts and cells until the findings need no more, or the budget is spent."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._plan = execution.plan
        self._cells = {cell.id: cell for cell in self._plan.cells}
        self._added_attempts: Counter[str] = Counter()
        self._follow_ups_left = 0
        if self._plan.sampled and not self._plan.shard:
            self._follow_ups_left = max(_MIN_FOLLOW_UPS, len(self._cells))
        now = time.monotonic()
        self._deadline = now + max(_MIN_SECONDS, _TIME_FACTOR * (now - execution.started))
        self._seconds_for_checks = max(SECONDS_FOR_CHECKS, (now - execution.started) / 4)
        current = execution.current()
        inherited = inherit_results(execution.earlier, current) if execution.earlier else []
        self._earlier = Grid(replace(current, cells=[*execution.kept.values(), *inherited]))
        # A stated `repeat` is exceeded only for a failure that is seen to be flaky, never on suspicion.
        self._checkable = {cell.id for cell in execution.due if not (execution.options.repeat or cell.recipe.repeat)}

    def run(self) -> None:
        """Run all the rounds."""
        grid = build_grid(self._execution.current())
        is_alone = not (self._execution.earlier or self._plan.shard)
        checks = _plan_checks(grid, self._earlier, self._checkable, self._seconds_for_checks, is_alone=is_alone)
        if self._repeat(checks):
            grid = build_grid(self._execution.current())
        while self._repeat(self._plan_repeats(grid)) or self._follow_up(grid):
            grid = build_grid(self._execution.current())
        self._repeat(self._plan_second_timing())
        if time.monotonic() > self._deadline:
            log.warning("The time for confirming the findings is used up. --resume continues it.")

    def _plan_second_timing(self) -> Counter[str]:
        """Time the cells again if they seem to differ: the machine may have been busy while some of them ran."""
        results = self._execution.current()
        names = {variation.name for variation in compute_variations(results)}
        timed = [cell for cell in results.cells if cell.id in self._checkable and cell.recipe and is_timed(cell.recipe)]
        return Counter({cell.id: _LATER_TIMINGS for cell in timed if names & cell.measurements.keys()})

    def _plan_repeats(self, grid: Grid) -> Counter[str]:
        """Return the next round of attempts for the flaky failures, or else for those that were flaky before."""
        measured = self._cells.keys() & {cell.id for cell in grid.cells if not cell.lapse}
        allowed = {name for name in measured if self._added_attempts[name] < MAX_ATTEMPTS}
        repeats: Counter[str] = Counter()
        for group in group_failures(grid):
            if group.rates:
                repeats |= _plan_for_group(grid, group, allowed, _SHARD_MARGIN if self._plan.shard else 1)
        return repeats or _plan_after_history(grid, self._earlier, allowed & self._checkable)

    def _repeat(self, repeats: Counter[str]) -> bool:
        """Run the attempts. Return False if there are none, or the stage must end."""
        if not repeats or self._must_end():
            return False
        log.info("Confirming: %s in %s.", pluralize(repeats.total(), "more attempt"), pluralize(len(repeats), "cell"))
        self._added_attempts += repeats
        cells = [self._cells[name] for name in repeats]
        for name in self._execution.repeat_cells(cells, repeats, self._deadline):
            self._added_attempts[name] = MAX_ATTEMPTS
        return True

    def _follow_up(self, grid: Grid) -> bool:
        """Run cells that test the sample's conditions. Return False if there are none, or the stage must end."""
        if not self._follow_ups_left or self._must_end():
            return False
        known = {cell.id for cell in self._execution.current().cells if not cell.outdated} | self._cells.keys()
        cells = _choose_follow_ups(grid, self._plan, known)[: self._follow_ups_left]
        if not cells:
            return False
        log.info("Confirming: %s to test the sample's conditions.", pluralize(len(cells), "more cell"))
        self._follow_ups_left -= len(cells)
        self._cells.update((cell.id, cell) for cell in cells)
        self._execution.measure_follow_ups(cells, self._deadline)
        return True

    def _must_end(self) -> bool:
        return self._execution.stop.is_set() or time.monotonic() > self._deadline


def _choose_follow_ups(grid: Grid, plan: Plan, known: Container[str]) -> list[Cell]:
    """Return cells that are not `known`, and that test each failure's first condition that is still in doubt."""
    # The sample has every value that --only selects.
    domains = {name: frozenset(c.values[name] for c in plan.cells if name in c.values) for name in plan.matrix.axes}
    finder = ConditionFinder(grid)
    chosen: dict[str, Cell] = {}
    for whole_group in group_failures(grid):
        for group in whole_group.split_off_steady():
            cover = [] if group.find_unconfirmed() else finder.find_cover(group.indexes)
            chosen |= {cell.id: cell for cell in _test_cover(grid, cover, plan.matrix, domains, known)}
    return list(chosen.values())


def _test_cover(
    grid: Grid, cover: list[Condition], matrix: Matrix, domains: Selector, known: Container[str]
) -> list[Cell]:
    """Return the cells for one condition only, since their results may change the others."""
    failing = unite(condition.cells for condition in cover)
    for condition in cover:
        questions = [_suggest_variations(grid, condition, cover, domains)]
        for axis in condition.find_untested_axes(grid, failing):
            questions.append(_suggest_neighbours(grid, condition, axis, domains))
        cells = [_find_new_cell(matrix, points, known) for points in questions]
        if any(cells):
            return [cell for cell in cells if cell]
    return []


def _find_new_cell(matrix: Matrix, points: Iterable[Values], known: Container[str]) -> Cell | None:
    for point in islice(points, _MAX_SUGGESTIONS):
        cell = find_cell_at(matrix, point)
        if cell and cell.id not in known:
            return cell
    return None


def _suggest_neighbours(grid: Grid, condition: Condition, axis: int, domains: Selector) -> Iterator[Values]:
    """Yield points that leave the condition on one axis alone, nearest first. If the axis matters, they pass."""
    name, position = grid.axes[axis].name, grid.axes[axis].listed_position
    outside = sorted(domains.get(name, frozenset()).difference(condition.values[axis]), key=position.__getitem__)
    for index in sorted(cell_indexes(condition.cells)):
        values = grid.cells[index].values
        distances = {value: abs(position[value] - position[values.get(name)]) for value in outside}
        for value in sorted(outside, key=distances.__getitem__):
            yield values | {name: value}


def _suggest_variations(
    grid: Grid, condition: Condition, cover: Sequence[Condition], domains: Selector
) -> Iterator[Values]:
    """Yield points in the condition with values that it has not met: all at once, then each alone.

    If no other axis matters, they fail. The rest of the `cover` is avoided, since it would explain that too.
    """
    own_cells = condition.cells
    fixed_axes = set(condition.values)
    for other in cover:
        if other is not condition:
            own_cells &= ~other.cells
            fixed_axes.update(other.values)
    unmet = {}
    for index, axis in enumerate(grid.axes):
        for value, cells in axis.cells_with.items():
            if index not in fixed_axes and value in domains.get(axis.name, ()) and not cells & own_cells:
                unmet[axis.name] = str(value)
    values = grid.cells[next(cell_indexes(own_cells or condition.cells))].values
    yield values | unmet
    for name, value in unmet.items():
        yield values | {name: value}


def _plan_checks(grid: Grid, earlier: Grid, allowed: Container[str], seconds: float, *, is_alone: bool) -> Counter[str]:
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


def _plan_after_history(grid: Grid, earlier: Grid, allowed: Container[str]) -> Counter[str]:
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
