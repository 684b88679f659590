"""Find the neighbouring values between which an outcome changes, in few runs. Nothing here runs a cell.

    def measure(value: str, repeat: int | None) -> CellResult: ...   # None: as the recipe says
    found = bisect_values(values_oldest_first, measure)

`found.after` is None when both ends behave the same. `found.before` is also None when every value was inconclusive.
`found.between` is empty when the answer is exact. `narrow` is the search itself, over yes, no and unknown.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.util.versions import parse_timestamp

Measure = Callable[[str, int | None], CellResult]
# A cell's outcome and signature, or None if it is inconclusive: it neither passed nor failed.
Behaviour = tuple[Outcome, str | None] | None

# After a flaky failure is seen, a pass counts only after this many runs.
FLAKY_REPEAT = 10
# How many values are tried inside an inconclusive range before all of it is assumed to be inconclusive.
MAX_UNKNOWN_TRIES = 12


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

    @property
    def runs(self) -> int:
        """Return the number of values that were run."""
        return len(self.cells)


def narrow(low: int, high: int, is_like_low: Callable[[int], bool | None]) -> tuple[int, int]:
    """Return the closest pair of a yes and a later no, given a yes at `low` and a no at `high`. None means unknown."""
    unknown: list[int] = []
    tries_left = MAX_UNKNOWN_TRIES
    while True:
        gaps = _find_untested_gaps(low, high, unknown)
        # Gaps next to `low` or `high` come first, because they can narrow the answer.
        outer_gaps = [(start, end) for start, end in gaps if start == low or end == high]
        if not outer_gaps:
            if not gaps or tries_left == 0:
                return low, high
            tries_left -= 1
        start, end = max(outer_gaps or gaps, key=lambda gap: gap[1] - gap[0])
        middle = (start + end) // 2
        answer = is_like_low(middle)
        if answer is None:
            unknown.append(middle)
        elif answer:
            low = middle
        else:
            high = middle


def _find_untested_gaps(low: int, high: int, unknown: Sequence[int]) -> list[tuple[int, int]]:
    """Return each pair of tested indexes, from `low` to `high`, that has only untested indexes between them."""
    inside = sorted(index for index in unknown if low < index < high)
    return [(start, end) for start, end in pairwise([low, *inside, high]) if end > start + 1]


def bisect_values(values: Sequence[str], measure: Measure) -> Bisection:
    """Run both ends, then bisect. The change may be from pass to fail, fail to pass, or one failure to another."""
    measurements = _Measurements(values, measure)
    found = _search(measurements)
    if measurements.flaky:
        # Earlier passes may have been by chance. Failures are cached, so only passes run again.
        found = _search(measurements)
    return found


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
    """Measures values on demand, and caches the results."""

    def __init__(self, values: Sequence[str], measure: Measure) -> None:
        self.values = values
        self.cells: dict[int, CellResult] = {}
        self.flaky = False
        self._measure = measure
        self._repeated: set[int] = set()

    def measure(self, index: int) -> Behaviour:
        """Return how a value behaves. After a flaky failure, a pass is measured once more, with repeats."""
        cell = self.cells.get(index)
        if cell is None or (self.flaky and cell.outcome is Outcome.PASS and index not in self._repeated):
            repeat = None
            if self.flaky:
                repeat = FLAKY_REPEAT
                self._repeated.add(index)
            cell = self._measure(self.values[index], repeat)
            self.cells[index] = cell
            self.flaky |= cell.flaky
        return _behaviour(cell)

    def cells_by_value(self) -> dict[str, CellResult]:
        """Return the measured cells, in the order of the values."""
        return {self.values[index]: self.cells[index] for index in sorted(self.cells)}


def _behaviour(cell: CellResult) -> Behaviour:
    return (cell.outcome, cell.signature) if cell.evidence and not cell.lapse else None


def _search(measurements: _Measurements) -> Bisection:
    """Find a conclusive value near each end and, if they behave differently, bisect between them."""
    values = measurements.values
    low = _find_first_conclusive(range(len(values)), measurements)
    if low is None:
        cells = measurements.cells_by_value()
        return Bisection(None, None, between=[], skipped=list(cells), cells=cells)
    high = _find_first_conclusive(range(len(values) - 1, low, -1), measurements)
    first = measurements.measure(low)
    last = None if high is None else measurements.measure(high)

    def is_like_first(behaviour: Behaviour) -> bool | None:
        if behaviour is None:
            return None
        if behaviour == first:
            return True
        if behaviour == last or behaviour[0] is Outcome.PASS:
            return False
        # A different failure may hide the one that is searched for.
        return None

    if high is None:
        before, after = low, None
    elif first == last:
        before, after = high, None
    else:
        before, after = narrow(low, high, lambda index: is_like_first(measurements.measure(index)))
    cells = measurements.cells_by_value()
    skipped = [value for value, cell in cells.items() if is_like_first(_behaviour(cell)) is None]
    if after is None:
        return Bisection(values[before], None, between=[], skipped=skipped, cells=cells)
    return Bisection(values[before], values[after], list(values[before + 1 : after]), skipped, cells)


def _find_first_conclusive(indexes: range, measurements: _Measurements) -> int | None:
    """Return the first of `indexes` that passes or fails. Values near an end often cannot be installed."""

    def is_inconclusive(offset: int) -> bool:
        return measurements.measure(indexes[offset]) is None

    previous = -1
    for offset in _growing_offsets(len(indexes)):
        if not is_inconclusive(offset):
            # The last step may have jumped over conclusive values.
            _, first = narrow(previous, offset, is_inconclusive)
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
