"""Find the changes that make a finding's tests pass, even where other tests fail."""

from collections.abc import Callable, Sequence

from envdoctor.analysis.fixes import MAX_FIXES, build_fix, find_nearest_passes
from envdoctor.analysis.grid import Grid, cell_set
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, FindingFix, Fix
from envdoctor.results.suites import PASSED, parse_listing

# Returns the text of a stored log, or "" if it is missing.
ReadLog = Callable[[str], str]

_MAX_STARTS = 8


class SuiteIndex:
    """Knows which tests failed and passed in each cell of a grid."""

    def __init__(self, grid: Grid, read_log: ReadLog | None) -> None:
        self._grid = grid
        self._read_log = read_log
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
                for other in find_nearest_passes(grid, start, targets):
                    fix = build_fix(grid, start, other)
                    if fix.change and str(fix.change) not in fixes:
                        fixes[str(fix.change)] = self._try_fix(fix, start, tests)
        ranked = sorted(fixes.values(), key=lambda fix: (len(fix.change), -fix.cells, fix.other_failures))
        return [fix for fix in ranked if fix.cells][:MAX_FIXES]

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
            after = self._apply(fix.change, index)
            if names and after is not None and self._pass(names, after):
                fixed += 1
                others = max(others, len(self._failed[after]))
                new = max(new, len(self._failed[after] - self._failed[index]))
        return FindingFix(fix.cell, fix.change, fixed, self._grid.cells[start].id, fix.packages, others, new)

    def _apply(self, change: dict[str, str], index: int) -> int | None:
        values = self._grid.cells[index].values | change
        return self._at_point.get(tuple(values.get(axis.name) for axis in self._grid.axes))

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
        if not log or not self._read_log:
            return set()
        if log not in self._passed:
            names = {name for name, state in parse_listing(self._read_log(log)).items() if state == PASSED}
            # The empty name tells a list without passes from a missing list.
            self._passed[log] = names | {name.partition("::")[0] for name in names} | {""}
        return self._passed[log]
