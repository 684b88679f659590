"""Find the neighbouring values between which an outcome or a measurement changes, in few runs.

    def measure(value: str, repeat: int | None) -> CellResult: ...   # new attempts; None: as the recipe says
    found = bisect_values(values_oldest_first, measure)

`found.after` is None when both ends behave the same. `found.before` is also None when every value was inconclusive.
`found.between` is empty when the answer is exact.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.evidence.model import Classification
from envdoctor.evidence.samples import ATTEMPTS, Sample
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.search.boundary import MAX_UNKNOWN_TRIES, find_boundary
from envdoctor.search.chance import FailureRate
from envdoctor.search.oracle import CellRuns, Oracle, TooFlaky
from envdoctor.state import State

Measure = Callable[[str, int | None], CellResult]


class Bisection(Struct, frozen=True):
    """The result: `before` is the last value that behaves like the first end, and `after` the first that does not."""

    before: str | None
    after: str | None
    # The values between those two, any of which may be where it changed.
    between: list[str]
    # The values that were run and were inconclusive, or failed in some other way.
    skipped: list[str]
    # Every cell that was run, by value.
    cells: dict[str, CellResult]
    # The failure is flaky, and the budget was not enough for an answer. `before` and `after` are None.
    too_flaky: bool = False
    # The subject line of each commit.
    titles: dict[str, str] = {}
    # How many runs the answer rests on, if they are too few to rule out chance.
    few_runs: int | None = None

    @property
    def attempts(self) -> int:
        """Return the number of attempts that passed or failed, over all values."""
        return FailureRate.of(attempt.outcome for cell in self.cells.values() for attempt in cell.attempts).attempts

    @property
    def runs(self) -> int:
        """Return the number of values that were run."""
        return len(self.cells)


class _AxisSearch:
    """The values of an axis, by index, and the oracle that knows how each behaves."""

    def __init__(self, values: Sequence[str], measure: Measure) -> None:
        self.values = values
        self.states = [State.of(axis={"": value}) for value in values]
        self._runs = CellRuns(lambda state, count: measure(state.select("axis")[""], count))
        self.oracle = Oracle(self._runs)

    def list_cells(self) -> dict[int, CellResult]:
        """Return the cells that were run, by index."""
        return {index: self._runs.cells[state] for index, state in enumerate(self.states) if state in self._runs.cells}

    def conclude(
        self, before: int | None, after: int | None, skipped: Sequence[int], *, too_flaky: bool = False
    ) -> Bisection:
        """Return the result for these indexes."""
        values = self.values
        between = [] if before is None or after is None else list(values[before + 1 : after])
        ends = [None if index is None else values[index] for index in (before, after)]
        cells = {values[index]: cell for index, cell in self.list_cells().items()}
        return Bisection(ends[0], ends[1], between, [values[index] for index in skipped], cells, too_flaky)


def bisect_values(values: Sequence[str], measure: Measure, *, are_commits: bool = False) -> Bisection:
    """Run both ends, then bisect. The change may be from pass to fail, fail to pass, or one failure to another.

    Commits that do not build are skipped. If the others behave alike, it finds where the build changed.
    """
    axis = _AxisSearch(values, measure)
    try:
        found = axis.oracle.solve(lambda: _search(axis, skip_failed_builds=are_commits))
        if are_commits and not found.after:
            found = axis.oracle.solve(lambda: _search(axis, skip_failed_builds=False))
    except TooFlaky:
        skipped = [index for index, cell in axis.list_cells().items() if not cell.evidence]
        return axis.conclude(None, None, skipped, too_flaky=True)
    return found


def _search(axis: _AxisSearch, *, skip_failed_builds: bool) -> Bisection:
    """Find a conclusive value near each end and, if they behave differently, bisect between them."""
    oracle, states = axis.oracle, axis.states

    def judge(index: int) -> Classification | None:
        run = oracle.measure(states[index])
        is_skipped = skip_failed_builds and run.classification.outcome is Outcome.BUILD_FAILED
        return run.classification if (run.passed or run.failed) and not is_skipped else None

    low = _find_first_conclusive(range(len(states)), judge)
    if low is None:
        return axis.conclude(None, None, list(axis.list_cells()))
    high = _find_first_conclusive(range(len(states) - 1, low, -1), judge) or low
    first, last = judge(low), judge(high)

    def is_like_first(index: int) -> bool | None:
        found = judge(index)
        if not (found and first and last):
            return None
        if oracle.is_same_failure(found, first):
            return True
        # A different failure may hide the one that is searched for.
        return False if found.outcome is Outcome.PASS or oracle.is_same_failure(found, last) else None

    few_runs = None
    if is_like_first(high):
        before, after = high, None
        for index in (high, low) if high > low and oracle.measure(states[high]).passed else ():
            few_runs = oracle.look_for_failure(states[index])
    else:
        before, after = find_boundary(low, high, is_like_first)
        other, failing = sorted((states[before], states[after]), key=lambda state: oracle.measure(state).failed)
        few_runs = oracle.confirm(failing, [other])
    skipped = [index for index in axis.list_cells() if is_like_first(index) is None]
    return replace(axis.conclude(before, after, skipped), few_runs=few_runs)


def _find_first_conclusive(indexes: range, measure: Callable[[int], object | None]) -> int | None:
    """Return the first of `indexes` that has a result. Values near an end often cannot be installed."""

    def is_inconclusive(offset: int) -> bool:
        return measure(indexes[offset]) is None

    previous = -1
    for offset in _growing_offsets(len(indexes)):
        if not is_inconclusive(offset):
            # The last step may have jumped over conclusive values.
            _, first = find_boundary(previous, offset, is_inconclusive)
            return indexes[first]
        previous = offset
    return None


def _growing_offsets(count: int) -> Iterator[int]:
    """Yield offsets below `count`: consecutive at first, then further and further apart, and then the last one."""
    offset = 0
    while offset < count - 1:
        yield offset
        offset += 1 if offset < MAX_UNKNOWN_TRIES else offset // 2
    if count:
        yield count - 1


def bisect_measurement(values: Sequence[str], measure: Measure, name: str) -> Bisection:
    """Return where the measurement first differs from that of the first end. Values without it are skipped."""
    axis = _AxisSearch(values, measure)

    def get(index: int) -> Sample | None:
        axis.oracle.collect({axis.states[index]: 1})
        cell = axis.list_cells()[index]
        return Sample.of_cell(cell, name) if cell.evidence else None

    def is_steady(index: int) -> bool:
        return bool((sample := get(index)) and sample.is_steady)

    def are_alike(one: int, other: int) -> bool | None:
        first, second = get(one), get(other)
        return not first.differs_from(second) if first and second else None

    def conclude(before: int | None, after: int | None = None, *, too_noisy: bool = False) -> Bisection:
        skipped = [index for index in axis.list_cells() if not get(index)]
        return axis.conclude(before, after, skipped, too_flaky=too_noisy)

    low = _find_first_conclusive(range(len(values)), get)
    high = None if low is None else _find_first_conclusive(range(len(values) - 1, low, -1), get)
    if low is None or high is None:
        return conclude(low)
    if are_alike(low, high):
        return conclude(high) if is_steady(low) and is_steady(high) else conclude(None, too_noisy=True)
    before, after = find_boundary(low, high, partial(are_alike, low))
    # A value that is not exact is measured again, since the machine may have been busy the first time.
    inexact = [i for i in (low, before, after) if (sample := get(i)) and (sample.tolerance or not sample.is_steady)]
    axis.oracle.collect({axis.states[i]: len(axis.oracle.runs[axis.states[i]]) + ATTEMPTS for i in inexact})
    is_hidden_by_noise = not is_steady(before) and are_alike(before, after)
    if is_hidden_by_noise or are_alike(low, after) or not are_alike(low, before):
        return conclude(None, too_noisy=True)
    return conclude(before, after)
