"""Find fixes: the passing cells nearest to a failing one, or the nearest in which a finding's tests pass.

Nearest means the fewest axes changed, then the fewest versions moved, and then upgrades before downgrades.
Of the nearest few, the one that changes the fewest packages comes first.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from envdoctor.analysis.grid import Grid, GridAxis, Value, cell_indexes, cell_set
from envdoctor.evidence.comparison import diff_locks
from envdoctor.outcome import Outcome
from envdoctor.results.document import read_log_text
from envdoctor.results.failures import PASSED, parse_listing
from envdoctor.results.model import CellResult, FindingFix, Fix

_MAX_FIXES = 3
_MAX_STARTS = 8
# More candidates than this are reduced before they are ranked. Otherwise a long axis takes quadratic time.
_MAX_CANDIDATES = 48
# What a change on one axis costs. It decides between fixes that are equally near.
_UPGRADE_COST = 0
_UNORDERED_COST = 1
_DOWNGRADE_COST = 2


def compute_fixes(grid: Grid, failing: int) -> dict[str, list[Fix]]:
    """Return the fixes for each of a set of cells, by cell id, smallest change first."""
    fixes = {}
    for index in cell_indexes(failing):
        found = [_build_fix(grid, index, other) for other in _find_nearest_passes(grid, index, grid.passing)]
        found.sort(key=lambda fix: len(fix.packages))
        fixes[grid.cells[index].id] = found[:_MAX_FIXES]
    return fixes


def _find_nearest_passes(grid: Grid, index: int, passing: int) -> list[int]:
    """Return the indexes of the passing cells nearest to a cell, the nearest first. `passing` says which count."""
    candidates = grid.find_nearest(index, passing)
    for axis, value in zip(grid.axes, grid.points[index], strict=True):
        if candidates.bit_count() > _MAX_CANDIDATES:
            candidates = _keep_nearest_on_axis(axis, value, candidates)
    ranked = []
    for other in cell_indexes(candidates):
        distance, direction = _measure_move(grid, index, other)
        ranked.append((distance, other, direction))
    # Of several moves in the same direction, only the shortest is useful.
    nearest_by_direction: dict[object, int] = {}
    for _, other, direction in sorted(ranked):
        nearest_by_direction.setdefault(direction, other)
    return list(nearest_by_direction.values())[: 2 * _MAX_FIXES]


def _keep_nearest_on_axis(axis: GridAxis, value: Value, candidates: int) -> int:
    """Keep the candidates with this value, with the nearest value on each side, or with a few unordered values."""
    kept = axis.cells_with[value]
    rest = candidates & ~kept
    position = axis.position.get(value)
    if position is not None:
        before = axis.cells_before
        below = rest & before[position]
        above = rest & (before[-1] ^ before[position])
        rest ^= above | below
        # Each set in `before` contains the previous one, so a binary search works.
        if above:
            first_with_any = bisect_left(before, True, key=lambda cells: bool(cells & above))
            kept |= above & before[first_with_any]
        if below:
            first_with_all = bisect_left(before, True, key=lambda cells: (cells & below) == below)
            kept |= below & ~before[first_with_all - 1]
    if rest:
        unordered = (cells for cells in axis.cells_with.values() if cells & rest)
        for cells in islice(unordered, _MAX_FIXES):
            kept |= cells
    return candidates & kept


def _measure_move(grid: Grid, start: int, end: int) -> tuple[tuple[int, int], tuple[object, ...]]:
    """Return a move's distance, as (steps, cost), and its direction: up, down or the new value, on each axis."""
    steps = cost = 0
    direction: list[object] = []
    for axis, old, new in zip(grid.axes, grid.points[start], grid.points[end], strict=True):
        if old == new:
            continue
        if old in axis.position and new in axis.position:
            offset = axis.position[new] - axis.position[old]
            steps += abs(offset)
            cost += _UPGRADE_COST if offset > 0 else _DOWNGRADE_COST
            direction.append((axis.name, offset > 0))
        else:
            steps += 1
            cost += _UNORDERED_COST
            direction.append((axis.name, new))
    return (steps, cost), tuple(direction)


def _build_fix(grid: Grid, failing: int, passing: int) -> Fix:
    """Return the change from one cell to another."""
    change = {}
    for axis, old, new in zip(grid.axes, grid.points[failing], grid.points[passing], strict=True):
        if new != old and new is not None:
            change[axis.name] = new
    return Fix(grid.cells[passing].id, change, diff_locks(grid.cells[failing].lock, grid.cells[passing].lock))


class SuiteIndex:
    """Knows which tests failed and passed in each cell of a grid."""

    def __init__(self, grid: Grid, folder: Path | None) -> None:
        self._grid = grid
        self._folder = folder
        self._passed: dict[str, set[str]] = {}
        self._at_point = {point: index for index, point in enumerate(grid.points)}
        self._failed = [{test.name for test in cell.tests.failures} if cell.tests else set() for cell in grid.cells]
        self._by_failure: dict[tuple[int, Outcome, str], list[str]] = {}
        for index, cell in enumerate(grid.cells):
            for test in cell.tests.failures if cell.tests else ():
                # A crash may have taken the signature of another cell.
                signature = test.signature if test.outcome is Outcome.FAIL else cell.signature or ""
                self._by_failure.setdefault((index, test.outcome, signature), []).append(test.name)

    def list_tests(self, indexes: Sequence[int], outcome: Outcome, signature: str) -> list[str]:
        """Return the tests that have this failure in any of the cells."""
        names = (name for index in indexes for name in self._by_failure.get((index, outcome, signature), ()))
        return list(dict.fromkeys(names))

    def find_fixes(self, indexes: Sequence[int], signature: str) -> list[FindingFix]:
        """Return the smallest changes after which the tests that fail in this way are seen to pass."""
        grid = self._grid
        tests = {index: set(self.list_tests([index], Outcome.FAIL, signature)) for index in indexes}
        starts = [index for index in indexes if tests[index]]
        fixes: dict[str, FindingFix] = {}
        for start in starts[:: len(starts) // _MAX_STARTS + 1]:
            passing = cell_set([other for other in range(len(grid.cells)) if self._pass(tests[start], other)])
            # The nearest change may break other tests, so the nearest cell that passes whole is offered too.
            for targets in (passing & grid.passing, passing):
                for other in _find_nearest_passes(grid, start, targets):
                    fix = _build_fix(grid, start, other)
                    if fix.change and str(fix.change) not in fixes:
                        fixes[str(fix.change)] = self._try_fix(fix, start, tests)
        ranked = sorted(fixes.values(), key=lambda fix: (len(fix.change), -fix.cells, fix.other_failures))
        return [fix for fix in ranked if fix.cells][:_MAX_FIXES]

    def count_not_run(self, names: set[str]) -> int:
        """Return in how many cells none of the tests is known to have run."""
        count = 0
        for index, cell in enumerate(self._grid.cells):
            passed = self._list_passed(cell)
            is_known = bool(passed) or (cell.outcome.failure and not cell.tests)
            count += is_known and names.isdisjoint(passed) and names.isdisjoint(self._failed[index])
        return count

    def _try_fix(self, fix: Fix, start: int, tests: dict[int, set[str]]) -> FindingFix:
        """Apply a fix to each cell that has failed `tests`, and count what it does."""
        fixed = others = new = 0
        for index, names in tests.items():
            values = self._grid.cells[index].values | fix.change
            after = self._at_point.get(tuple(values.get(axis.name) for axis in self._grid.axes))
            if names and after is not None and self._pass(names, after):
                fixed += 1
                others = max(others, len(self._failed[after]))
                new = max(new, len(self._failed[after] - self._failed[index]))
        return FindingFix(fix.cell, fix.change, fixed, self._grid.cells[start].id, fix.packages, others, new)

    def _pass(self, names: set[str], index: int) -> bool:
        """Return whether the tests are known to pass in a cell. One that is skipped or never reached is not."""
        cell = self._grid.cells[index]
        if not cell.tests or cell.outcome not in (Outcome.PASS, Outcome.FAIL) or names & self._failed[index]:
            return False
        passed = self._list_passed(cell)
        if not passed:
            return cell.outcome is Outcome.PASS or (cell.tests.complete and not cell.tests.skipped)
        return names <= passed

    def _list_passed(self, cell: CellResult) -> set[str]:
        """Return the tests that passed, and the files that they are in, which did not fail to be collected."""
        log = cell.tests.log if cell.tests else None
        if not log or not self._folder:
            return set()
        if log not in self._passed:
            names = {name for name, state in parse_listing(read_log_text(self._folder, log)).items() if state == PASSED}
            # The empty name tells a list without passes from a missing list.
            self._passed[log] = names | {name.partition("::")[0] for name in names} | {""}
        return self._passed[log]
