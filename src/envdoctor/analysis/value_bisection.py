"""Find the neighbouring values of an axis between which a measurement changes. Nothing here runs a cell."""

from collections.abc import Sequence
from functools import partial

from envdoctor.analysis.bisection import Bisection, Measure, find_first_conclusive
from envdoctor.analysis.boundary import find_boundary
from envdoctor.analysis.flakiness import add_attempts
from envdoctor.analysis.samples import ATTEMPTS, Sample
from envdoctor.results.model import CellResult


def bisect_measurement(values: Sequence[str], measure: Measure, name: str) -> Bisection:
    """Return where the measurement first differs from that of the first end. Values without it are skipped."""
    samples = _Samples(values, measure, name)
    low = find_first_conclusive(range(len(values)), samples.get)
    high = None if low is None else find_first_conclusive(range(len(values) - 1, low, -1), samples.get)
    if low is None or high is None:
        return samples.conclude(low)
    if samples.are_alike(low, high):
        is_steady = samples.is_steady(low) and samples.is_steady(high)
        return samples.conclude(high) if is_steady else samples.conclude(None, too_noisy=True)
    before, after = find_boundary(low, high, partial(samples.are_alike, low))
    for index in dict.fromkeys((low, before, after)):
        samples.repeat_timing(index)
    is_hidden_by_noise = not samples.is_steady(before) and samples.are_alike(before, after)
    if is_hidden_by_noise or samples.are_alike(low, after) or not samples.are_alike(low, before):
        return samples.conclude(None, too_noisy=True)
    return samples.conclude(before, after)


class _Samples:
    """Measures the values of an axis on demand, by index."""

    def __init__(self, values: Sequence[str], measure: Measure, name: str) -> None:
        self._values = values
        self._measure = measure
        self._name = name
        self._cells: dict[int, CellResult] = {}

    def get(self, index: int) -> Sample | None:
        if index not in self._cells:
            self._cells[index] = self._measure(self._values[index], None)
        cell = self._cells[index]
        return Sample.of_cell(cell, self._name) if cell.evidence else None

    def is_steady(self, index: int) -> bool:
        sample = self.get(index)
        return sample is not None and sample.is_steady

    def are_alike(self, one: int, other: int) -> bool | None:
        first, second = self.get(one), self.get(other)
        return not first.differs_from(second) if first and second else None

    def repeat_timing(self, index: int) -> None:
        """Measure a value again unless it is exact, since the machine may have been busy the first time."""
        sample = self.get(index)
        if sample and (sample.tolerance or not sample.is_steady):
            again = self._measure(self._values[index], ATTEMPTS)
            if again.evidence:
                self._cells[index] = add_attempts(self._cells[index], again)

    def conclude(self, before: int | None, after: int | None = None, *, too_noisy: bool = False) -> Bisection:
        values = self._values
        cells = {values[index]: self._cells[index] for index in sorted(self._cells)}
        skipped = [values[index] for index in sorted(self._cells) if not self.get(index)]
        if before is None or after is None:
            return Bisection(None if before is None else values[before], None, [], skipped, cells, too_noisy)
        return Bisection(values[before], values[after], list(values[before + 1 : after]), skipped, cells)
