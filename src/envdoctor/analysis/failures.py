"""Group a grid's cells by failure, and decide whether the cells without a failure have run often enough to tell.

A crash whose stack is incomplete joins a similar crash whose stack shows more. Inlining hides the innermost functions,
and a jump to an invalid address leaves no stack at all. So only the cells around such a crash can show which bug it is.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.conditions import Condition, ConditionFinder
from envdoctor.analysis.grid import Grid, cell_indexes, cell_set
from envdoctor.evidence.comparison import describe_crash_kind, has_no_stack, is_same_build, shows_more_of
from envdoctor.outcome import Outcome
from envdoctor.results.model import Attempt, CellResult, Results
from envdoctor.search.chance import FailureRate, count_missing_runs
from envdoctor.util.grouping import group_by

# Of the distinct failures of tests, this many get findings, besides the first of each cell.
MAX_TEST_FAILURES = 200
Signatures = dict[int, str | None]


class FailureGroup(Struct, frozen=True):
    """The cells that have one failure, as indexes into the grid."""

    outcome: Outcome
    signature: str
    indexes: list[int]
    # If the failure is flaky: how often each cell had it. Cells that could not be built are left out.
    rates: dict[int, FailureRate] = {}
    # If it has never passed: how many more attempts of it would rule out that it is flaky.
    missing_checks: int = 0

    @property
    def rate(self) -> FailureRate:
        """Return the failure's rate in the cells where it is flaky."""
        return sum((rate for rate in self.rates.values() if rate.flaky), FailureRate())

    def passes_needed(self) -> int:
        """Return how many attempts without the failure show that a cell does not have it."""
        return self.rate.passes_needed(comparisons=len(self.indexes) + 1)

    def failures_needed(self) -> int:
        """Return how many failures in a row show that a cell is not like the flaky ones, and always fails."""
        rate = self.rate
        return FailureRate(rate.attempts - rate.failures, rate.attempts).passes_needed(len(self.indexes))

    def find_unconfirmed(self) -> list[int]:
        """Return the cells that may lack the failure only by luck."""
        needed = self.passes_needed()
        return [index for index, rate in self.rates.items() if not rate.failures and rate.attempts < needed]

    def find_always_failing(self) -> list[int]:
        """Return the cells where every attempt had the flaky failure."""
        return [index for index, rate in self.rates.items() if rate.failures and not rate.flaky]

    def split_off_steady(self) -> list["FailureGroup"]:
        """Return the cells that are known to always fail as a group of their own, so that a fluke cannot hide it."""
        steady = self.find_always_failing()
        if not steady or min(self.rates[index].attempts for index in steady) < self.failures_needed():
            return [self]
        flaky = [index for index in self.indexes if self.rates[index].flaky]
        rates = {index: rate for index, rate in self.rates.items() if rate.flaky or not rate.failures}
        return [
            FailureGroup(self.outcome, self.signature, steady),
            FailureGroup(self.outcome, self.signature, flaky, rates),
        ]


def group_failures(grid: Grid) -> list[FailureGroup]:
    """Return a group for each failure, the largest first."""
    indexes_by_failure = defaultdict(list)
    flaky_failures = set()
    wanted = set()
    for index, cell in enumerate(grid.cells):
        keys = cell.failure_keys
        wanted.update(keys[:1])
        for key in keys:
            indexes_by_failure[key].append(index)
        if cell.flaky:
            flaky_failures.update(keys)
            flaky_failures.update((attempt.outcome, attempt.signature or "") for attempt in cell.attempts)
        flaky_failures.update((Outcome.FAIL, signature) for signature in find_flaky_tests(cell))
    wanted.update(sorted(indexes_by_failure, key=lambda key: -len(indexes_by_failure[key]))[:MAX_TEST_FAILURES])
    passes_again = min((len(cell.attempts) - 1 for cell in grid.cells if cell.outcome is Outcome.PASS), default=0)
    groups = []
    for (outcome, signature), indexes in indexes_by_failure.items():
        if (outcome, signature) not in wanted:
            continue
        rates = _count_in_each_cell(grid, outcome, signature) if (outcome, signature) in flaky_failures else {}
        if any(rate.flaky for rate in rates.values()):
            # A cell has the failure even if another attempt of it ended worse.
            showing = [index for index, rate in rates.items() if rate.failures]
            groups.append(FailureGroup(outcome, signature, showing, rates))
        else:
            attempts = sum(len(grid.cells[index].attempts) for index in indexes)
            may_be_chance = attempts and outcome is not Outcome.BUILD_FAILED
            missing = count_missing_runs(attempts - len(indexes), max(passes_again, 0)) if may_be_chance else 0
            groups.append(FailureGroup(outcome, signature, indexes, missing_checks=missing))
    steady = [group for group in groups if not group.rates]
    groups = [_leave_out_steady_failures(grid, group, steady) for group in groups]
    return sorted(groups, key=lambda group: -len(group.indexes))


def _leave_out_steady_failures(grid: Grid, group: FailureGroup, steady: list[FailureGroup]) -> FailureGroup:
    """Return a flaky group without the rates of cells that are known to always fail in another way.

    They are not offered as a fix, so they need no more attempts once their failure has had enough between them.
    """
    if not group.rates:
        return group
    left_out: set[int] = set()
    for other in steady:
        attempts = [attempt for index in other.indexes for attempt in grid.cells[index].attempts]
        # One test that always fails says nothing about the other tests of its cell.
        if len(attempts) >= group.passes_needed() and not any(attempt.test_signatures for attempt in attempts):
            left_out.update(other.indexes)
    rates = {index: rate for index, rate in group.rates.items() if rate.failures or index not in left_out}
    return replace(group, rates=rates)


def find_flaky_tests(cell: CellResult) -> set[str]:
    """Return the signatures of the test failures that only some of a cell's attempts had."""
    seen = [set(attempt.test_signatures) for attempt in cell.attempts if attempt.outcome.measured]
    return set.union(*seen) - set.intersection(*seen) if any(seen) else set()


def _count_in_each_cell(grid: Grid, outcome: Outcome, signature: str) -> dict[int, FailureRate]:
    """Count each cell's attempts, and those with this failure. A cell's own signature overrides its attempts'."""

    def has_failure(attempt: Attempt, is_own: bool) -> bool:
        if outcome is Outcome.FAIL and attempt.test_signatures:
            return signature in attempt.test_signatures
        return attempt.outcome is outcome and (is_own or attempt.signature == signature)

    rates = {}
    for index, cell in enumerate(grid.cells):
        if cell.outcome is not Outcome.BUILD_FAILED or outcome is Outcome.BUILD_FAILED:
            is_own = (cell.outcome, cell.signature or "") == (outcome, signature)
            failed = [has_failure(attempt, is_own) for attempt in cell.attempts if attempt.outcome.measured] or [is_own]
            rates[index] = FailureRate(sum(failed), len(failed))
    return rates


def build_grid(results: Results) -> Grid:
    """Return the grid of the results, in which the crashes that are one bug have one signature."""
    grid = Grid(results)
    crashes = [index for index, cell in enumerate(grid.cells) if cell.outcome is Outcome.CRASH]
    finder = ConditionFinder(grid)
    for indexes in group_by(crashes, lambda index: describe_crash_kind(grid.cells[index])).values():
        without_stack = [index for index in indexes if has_no_stack(grid.cells[index])]
        signatures = _merge_inlined(grid, [index for index in indexes if not has_no_stack(grid.cells[index])])
        if without_stack:
            signatures |= _place_without_stack(grid, finder, without_stack, signatures)
        for index, signature in signatures.items():
            grid.cells[index] = replace(grid.cells[index], signature=signature)
    return grid


def _merge_inlined(grid: Grid, indexes: Sequence[int]) -> Signatures:
    """Return each crash's signature. One that may be a shorter form of others takes that of the nearest."""
    signatures = {index: grid.cells[index].signature for index in indexes}
    stacks = defaultdict(list)
    for index in indexes:
        cell = grid.cells[index]
        stacks[tuple(cell.frames), tuple(cell.symbols), tuple(cell.python_frames)].append(index)
    # Longer stacks first, so that each takes a signature that is final.
    groups = sorted(stacks.values(), key=lambda group: -len(grid.cells[group[0]].frames))
    for group in groups:
        candidates = _find_candidates(grid, grid.cells[group[0]], groups)
        several = len({signatures[other] for other in candidates}) > 1
        among = cell_set(candidates)
        for index in group:
            nearest = cell_indexes(grid.find_nearest(index, among)) if several else candidates[:1]
            found = {signatures[other] for other in nearest}
            if len(found) == 1:
                signatures[index] = found.pop()
    return signatures


def _find_candidates(grid: Grid, shallow: CellResult, groups: Sequence[list[int]]) -> list[int]:
    """Return the cells whose crash `shallow` may be. The cells of each group have the same stack and build."""
    stacks = [(grid.cells[group[0]], group) for group in groups if grid.cells[group[0]].frames]
    # If the same build also crashes inside a function, it does not inline that function.
    not_inlined = {cell.frames[0] for cell, _ in stacks if is_same_build(cell, shallow)}
    deeper = []
    candidates = []
    for cell, group in stacks:
        if shows_more_of(cell, shallow) and cell.frames[0] not in not_inlined:
            deeper.append(cell)
            candidates += group
    for cell, group in stacks:
        # A crash in the caller, in a build that does not inline the deeper crash, is a bug of the caller's own.
        if cell.frames[:1] == shallow.frames[:1] and any(is_same_build(deep, cell) for deep in deeper):
            candidates += group
    return candidates


def _place_without_stack(
    grid: Grid, finder: ConditionFinder, without_stack: list[int], signatures: Signatures
) -> Signatures:
    """Give each crash that has no stack the signature of the only other crash that has the same cause."""
    matching = defaultdict(list)
    for signature, group in group_by(signatures, signatures.get).items():
        if _have_same_cause(finder, without_stack, group):
            joining = without_stack
        else:
            joining = _find_gaps(grid, finder.find_cover(group), cell_set(without_stack), cell_set(group))
        for index in joining:
            matching[index].append(signature)
    return {index: found[0] for index, found in matching.items() if len(found) == 1}


def _find_gaps(grid: Grid, cover: Sequence[Condition], without_stack: int, with_stack: int) -> list[int]:
    """Return the crashes with no stack that are the only reason why a condition of the cover names some axis."""
    gaps = 0
    for condition in cover:
        for dropped in condition.values:
            cells = condition.match_without(grid, dropped)
            if not cells & ~(with_stack | without_stack):
                gaps |= cells & without_stack
    return list(cell_indexes(gaps))


def _have_same_cause(finder: ConditionFinder, without_stack: list[int], with_stack: list[int]) -> bool:
    """Return whether the groups need fewer conditions together, and these lose an axis or keep a common clause."""
    apart = finder.find_cover(without_stack) + finder.find_cover(with_stack)
    together = finder.find_cover(without_stack + with_stack)
    if len(together) >= len(apart):
        return False
    if {axis for each in together for axis in each.values} < {axis for each in apart for axis in each.values}:
        return True
    clauses = [{(axis, frozenset(values)) for axis, values in each.values.items()} for each in apart + together]
    return bool(set.intersection(*clauses))
