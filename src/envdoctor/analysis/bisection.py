"""Find the neighbouring values between which an outcome changes, in few runs. Nothing here runs a cell.

    def measure(value: str, repeat: int | None) -> CellResult: ...   # new attempts; None: as the recipe says
    found = bisect_values(values_oldest_first, measure)

`found.after` is None when both ends behave the same. `found.before` is also None when every value was inconclusive.
`found.between` is empty when the answer is exact.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from msgspec import Struct

from envdoctor.analysis.boundary import MAX_UNKNOWN_TRIES, find_boundary
from envdoctor.analysis.flakiness import MAX_ATTEMPTS, FailureRate, add_attempts, count_next_attempts
from envdoctor.evidence.comparison import is_same_failure
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.util.versions import parse_timestamp

Measure = Callable[[str, int | None], CellResult]

# Before any flakiness is seen, these attempts look for it: on each side of a change, and on two ends that both pass.
ATTEMPTS_AT_BOUNDARY = 5
ATTEMPTS_FOR_NO_CHANGE = 12
# A rate from fewer attempts asks for many more passes than it costs to measure it better.
_ATTEMPTS_FOR_RATE = 12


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

    @property
    def attempts(self) -> int:
        """Return the number of attempts that passed or failed, over all values."""
        return sum(FailureRate.of_cell(cell).attempts for cell in self.cells.values())

    @property
    def runs(self) -> int:
        """Return the number of values that were run."""
        return len(self.cells)


def bisect_values(values: Sequence[str], measure: Measure) -> Bisection:
    """Run both ends, then bisect. The change may be from pass to fail, fail to pass, or one failure to another."""
    return _bisect(_Measurements(values, measure))


def bisect_commits(values: Sequence[str], measure: Measure) -> Bisection:
    """Bisect, skipping the commits that do not build. If the others behave alike, find where the build changed."""
    measurements = _Measurements(values, measure)
    measurements.skips_failed_builds = True
    found = _bisect(measurements)
    if found.after or found.too_flaky:
        return found
    measurements.skips_failed_builds = False
    return _bisect(measurements)


def _bisect(measurements: "_Measurements") -> Bisection:
    while True:
        # Results are cached, so a search runs only what the added attempts have called into question.
        found = _search(measurements)
        if not measurements.confirm(found):
            break
    if measurements.is_believable(found):
        return found
    return Bisection(None, None, [], found.skipped, found.cells, too_flaky=True)


def days_between(first: str, last: str) -> list[str]:
    """Return two `as_of` values as they were written, with every date between them."""
    start, end = parse_timestamp(first), parse_timestamp(last)
    days = [first]
    for offset in range((end.date() - start.date()).days + 1):
        day = (start.date() + timedelta(days=offset)).isoformat()
        if start < parse_timestamp(day) < end:
            days.append(day)
    if last != first:
        days.append(last)
    return days


class _Measurements:
    """Measures values on demand, and adds attempts until an answer does not rest on luck."""

    def __init__(self, values: Sequence[str], measure: Measure) -> None:
        self.values = values
        self.skips_failed_builds = False
        self._measure = measure
        self._cells: dict[str, CellResult] = {}
        # The attempts that were asked for. An outage may have allowed fewer.
        self._asked: Counter[str] = Counter()

    def measure(self, index: int) -> CellResult | None:
        """Return a value's result, or None if it is inconclusive."""
        value = self.values[index]
        if value not in self._cells:
            self._cells[value] = self._measure(value, None)
            self._asked[value] = len(self._cells[value].attempts) or 1
        return self.get_conclusive(value)

    def get_conclusive(self, value: str) -> CellResult | None:
        """Return the result of a value that was measured, or None if it is inconclusive."""
        cell = self._cells[value]
        is_skipped = self.skips_failed_builds and cell.outcome is Outcome.BUILD_FAILED
        return cell if cell.evidence and not cell.lapse and not is_skipped else None

    def cells_by_value(self) -> dict[str, CellResult]:
        """Return the measured cells, in the order of the values."""
        return {value: self._cells[value] for value in self.values if value in self._cells}

    def confirm(self, found: Bisection) -> bool:
        """Add one round of the attempts that an answer needs. Return False if it needs none, or may have no more."""
        passes = self._list_passes(found)
        rate = self._count_flaky_failures()
        if rate.flaky and passes:
            needed = self._count_passes_needed()
            flaky = [value for value, cell in self._cells.items() if cell.flaky]
            if needed > MAX_ATTEMPTS or rate.attempts < _ATTEMPTS_FOR_RATE:
                return self._repeat(flaky, MAX_ATTEMPTS) or self._repeat(passes, needed)
            return self._repeat(passes, needed)
        if found.before and found.after:
            return self._repeat([found.before, found.after], ATTEMPTS_AT_BOUNDARY)
        return self._repeat(passes, ATTEMPTS_FOR_NO_CHANGE)

    def is_believable(self, found: Bisection) -> bool:
        """Return whether an answer's passes ran often enough, and its two sides never behaved alike."""
        if self._count_flaky_failures().flaky:
            needed = self._count_passes_needed()
            if any(FailureRate.of_cell(self._cells[value]).attempts < needed for value in self._list_passes(found)):
                return False
        if not found.before or not found.after:
            return True
        before, after = (_list_failures(self._cells[value]) for value in (found.before, found.after))
        return not before & after

    def _list_passes(self, found: Bisection) -> list[str]:
        """Return the passing values that an answer rests on: its two sides or, without a change, the two ends."""
        values = [found.before, found.after] if found.after else list(found.cells)
        return [value for value in values if value and self._cells[value].outcome is Outcome.PASS]

    def _count_flaky_failures(self) -> FailureRate:
        return sum((FailureRate.of_cell(cell) for cell in self._cells.values() if cell.flaky), FailureRate())

    def _count_passes_needed(self) -> int:
        # Each step of the search is a chance for a lucky pass.
        return self._count_flaky_failures().passes_needed(comparisons=len(self.values).bit_length())

    def _repeat(self, values: Sequence[str], needed: int) -> bool:
        """Move each value's attempts towards `needed`, and return whether any was added."""
        added = False
        for value in values:
            count = count_next_attempts(self._asked[value], needed)
            if count:
                added = True
                self._asked[value] += count
                new = self._measure(value, count)
                if new.evidence:
                    self._cells[value] = add_attempts(self._cells[value], new)
        return added


def _list_failures(cell: CellResult) -> set[tuple[Outcome, str | None]]:
    return {(attempt.outcome, attempt.signature) for attempt in cell.attempts if attempt.outcome.failure}


def _search(measurements: _Measurements) -> Bisection:
    """Find a conclusive value near each end and, if they behave differently, bisect between them."""
    values = measurements.values
    low = find_first_conclusive(range(len(values)), measurements.measure)
    if low is None:
        cells = measurements.cells_by_value()
        return Bisection(None, None, between=[], skipped=list(cells), cells=cells)
    high = find_first_conclusive(range(len(values) - 1, low, -1), measurements.measure)
    first = measurements.measure(low)
    last = None if high is None else measurements.measure(high)

    def is_like_first(cell: CellResult | None) -> bool | None:
        if cell is None or first is None:
            return None
        if is_same_failure(cell, first):
            return True
        if cell.outcome is Outcome.PASS or (last and is_same_failure(cell, last)):
            return False
        # A different failure may hide the one that is searched for.
        return None

    if high is None:
        before, after = low, None
    elif is_like_first(last):
        before, after = high, None
    else:
        before, after = find_boundary(low, high, lambda index: is_like_first(measurements.measure(index)))
    cells = measurements.cells_by_value()
    skipped = [value for value in cells if is_like_first(measurements.get_conclusive(value)) is None]
    if after is None:
        return Bisection(values[before], None, between=[], skipped=skipped, cells=cells)
    return Bisection(values[before], values[after], list(values[before + 1 : after]), skipped, cells)


def find_first_conclusive(indexes: range, measure: Callable[[int], object | None]) -> int | None:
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
