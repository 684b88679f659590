"""Run what the findings still need: more attempts against luck, and more cells after --pairwise."""

import logging
import time
from collections import Counter
from collections.abc import Container, Iterable
from itertools import islice

from msgspec.structs import replace

from envdoctor.analysis.analyze import build_grid
from envdoctor.analysis.conditions import Condition, ConditionFinder
from envdoctor.analysis.failures import group_failures
from envdoctor.analysis.grid import Grid, cell_indexes, cell_set
from envdoctor.analysis.repeats import plan_after_history, plan_checks, plan_repeats
from envdoctor.analysis.rivals import find_untested_axes, suggest_neighbours, suggest_variations
from envdoctor.analysis.variations import compute_variations
from envdoctor.evidence.samples import is_timed
from envdoctor.history.predecessors import inherit_results
from envdoctor.matrix.model import Cell, Matrix, Values
from envdoctor.matrix.selectors import Selector
from envdoctor.runner.execute import Execution
from envdoctor.runner.plan import Plan, find_cell_at
from envdoctor.search.chance import MAX_ATTEMPTS, SECONDS_FOR_CHECKS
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


class Confirmation:
    """Runs rounds of attempts and cells until the findings need no more, or the budget is spent."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        schedule = execution.schedule
        self._plan = schedule.plan
        self._is_alone = not (schedule.earlier or schedule.plan.shard)
        self._cells = {cell.id: cell for cell in self._plan.cells}
        self._added_attempts: Counter[str] = Counter()
        self._follow_ups_left = 0
        if self._plan.sampled and not self._plan.shard:
            self._follow_ups_left = max(_MIN_FOLLOW_UPS, len(self._cells))
        now = time.monotonic()
        self._deadline = now + max(_MIN_SECONDS, _TIME_FACTOR * (now - execution.started))
        self._seconds_for_checks = max(SECONDS_FOR_CHECKS, (now - execution.started) / 4)
        current = execution.current()
        inherited = inherit_results(schedule.earlier, current) if schedule.earlier else []
        self._earlier = Grid(replace(current, cells=[*schedule.kept.values(), *inherited]))
        # A stated `repeat` is exceeded only for a failure that is seen to be flaky, never on suspicion.
        self._checkable = {cell.id for cell in schedule.due if not (schedule.options.repeat or cell.recipe.repeat)}

    def run(self) -> None:
        """Run all the rounds."""
        grid = build_grid(self._execution.current())
        checks = plan_checks(grid, self._earlier, self._checkable, self._seconds_for_checks, is_alone=self._is_alone)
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
        allowed = set()
        for cell in grid.cells:
            if cell.id in self._cells and not cell.lapse and self._added_attempts[cell.id] < MAX_ATTEMPTS:
                allowed.add(cell.id)
        repeats = plan_repeats(grid, allowed, _SHARD_MARGIN if self._plan.shard else 1)
        return repeats or plan_after_history(grid, self._earlier, allowed & self._checkable)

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
    domains = {}
    for name in plan.matrix.axes:
        # The sample has every value that --only selects.
        domains[name] = frozenset(cell.values[name] for cell in plan.cells if name in cell.values)
    finder = ConditionFinder(grid)
    chosen: dict[str, Cell] = {}
    for whole_group in group_failures(grid):
        for group in whole_group.split_off_steady():
            if not group.find_unconfirmed():
                cover = finder.find_cover(group.indexes)
                for cell in _test_cover(grid, cover, plan.matrix, domains, known):
                    chosen[cell.id] = cell
    return list(chosen.values())


def _test_cover(
    grid: Grid, cover: list[Condition], matrix: Matrix, domains: Selector, known: Container[str]
) -> list[Cell]:
    """Return the cells for one condition only, since their results may change the others."""
    failing = cell_set([index for condition in cover for index in cell_indexes(condition.cells)])
    for condition in cover:
        questions = [suggest_variations(grid, condition, cover, domains)]
        for axis in find_untested_axes(grid, condition, failing):
            questions.append(suggest_neighbours(grid, condition, axis, domains))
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
