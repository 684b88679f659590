"""Find the neighbouring values between which an outcome changes, in few runs. Nothing here runs a cell.

    def measure(value: str, repeat: int | None) -> CellResult: ...   # None: as the recipe says
    found = bisect_values(values_oldest_first, measure)

`found.after` is None when the ends agree, and `found.before` too when no value could be judged. `found.between` is
empty when the answer is exact. `narrow` is the search itself, over yes, no and unknown.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.util.versions import parse_timestamp

Measure = Callable[[str, int | None], CellResult]
# None for a cell that cannot be judged.
Behaviour = tuple[Outcome, str | None] | None

# Once a failure has shown itself flaky, a pass counts only after this many runs.
FLAKY_REPEAT = 10
# How many values are tried inside a stretch that cannot be judged, before it is taken to be all alike.
PATIENCE = 12


class Bisection(Struct, frozen=True):
    """`before` is the last value that behaves as the first end does, and `after` the first that does not."""

    before: str | None
    after: str | None
    # The values between those two, any of which may be where it changed.
    between: list[str]
    # The values that were run and could not be judged, or failed in some other way.
    skipped: list[str]
    # Every cell that was run, by value.
    cells: dict[str, CellResult]

    @property
    def runs(self) -> int:
        return len(self.cells)


def narrow(low: int, high: int, like_low: Callable[[int], bool | None]) -> tuple[int, int]:
    """The closest pair of a yes and a later no, given a yes at `low` and a no at `high`. None is unknown."""
    unknown: list[int] = []
    patience = PATIENCE
    while gaps := [
        (a, b) for a, b in pairwise([low, *sorted(i for i in unknown if low < i < high), high]) if b > a + 1
    ]:
        # The edges of an unknown stretch bound the answer, so they are found first.
        edges = [(a, b) for a, b in gaps if a == low or b == high]
        if not edges and (patience := patience - 1) < 0:
            break
        index = sum(max(edges or gaps, key=lambda gap: gap[1] - gap[0])) // 2
        answer = like_low(index)
        if answer is None:
            unknown.append(index)
        elif answer:
            low = index
        else:
            high = index
    return low, high


def bisect_values(values: Sequence[str], measure: Measure) -> Bisection:
    """Both ends first, then halves. It works from good to bad, from bad to good, and from one failure to another."""
    trials = _Trials(values, measure)
    found = _search(trials)
    if trials.flaky:
        # Earlier passes may have been luck. Failures are remembered, so only passes run again.
        found = _search(trials)
    return found


def days_between(first: str, last: str) -> list[str]:
    """Two `as_of` values as they were written, with every date that lies between them."""
    start, end = parse_timestamp(first), parse_timestamp(last)
    days = ((start.date() + timedelta(days=n)).isoformat() for n in range((end.date() - start.date()).days + 1))
    return list(dict.fromkeys([first, *(day for day in days if start < parse_timestamp(day) < end), last]))


class _Trials:
    def __init__(self, values: Sequence[str], measure: Measure) -> None:
        self.values = values
        self.cells: dict[int, CellResult] = {}
        self.flaky = False
        self._measure = measure
        self._repeated: set[int] = set()

    def behaviour(self, index: int) -> Behaviour:
        cell = self.cells.get(index)
        if cell is None or (self.flaky and cell.outcome is Outcome.PASS and index not in self._repeated):
            cell = self.cells[index] = self._measure(self.values[index], FLAKY_REPEAT if self.flaky else None)
            if self.flaky:
                self._repeated.add(index)
            self.flaky |= cell.flaky
        return _behaviour(cell)


def _behaviour(cell: CellResult) -> Behaviour:
    return (cell.outcome, cell.signature) if cell.evidence and not cell.lapse else None


def _search(trials: _Trials) -> Bisection:
    values = trials.values
    low = _first_judged(range(len(values)), trials)
    high = None if low is None else _first_judged(range(len(values) - 1, low, -1), trials)
    first, last = (None if index is None else trials.behaviour(index) for index in (low, high))

    def like_first(behaviour: Behaviour) -> bool | None:
        if behaviour is None:
            return None
        if behaviour == first:
            return True
        # Another failure may hide the one that is followed; a pass hides nothing.
        return False if behaviour == last or behaviour[0] is Outcome.PASS else None

    if low is None or high is None or first == last:
        low, high = low if high is None else high, None
    else:
        low, high = narrow(low, high, lambda index: like_first(trials.behaviour(index)))
    cells = {values[index]: trials.cells[index] for index in sorted(trials.cells)}
    return Bisection(
        before=None if low is None else values[low],
        after=None if high is None else values[high],
        between=[] if low is None or high is None else list(values[low + 1 : high]),
        skipped=[value for value, cell in cells.items() if like_first(_behaviour(cell)) is None],
        cells=cells,
    )


def _first_judged(indexes: range, trials: _Trials) -> int | None:
    """An end may not install, so move inward: by single steps, then by strides and back."""
    previous = -1
    for step in _steps(len(indexes)):
        if trials.behaviour(indexes[step]):
            return indexes[narrow(previous, step, lambda at: trials.behaviour(indexes[at]) is None)[1]]
        previous = step
    return None


def _steps(count: int) -> Iterator[int]:
    step = 0
    while step < count - 1:
        yield step
        step += 1 if step < PATIENCE else step // 2
    if count:
        yield count - 1
