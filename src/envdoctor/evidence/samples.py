"""Read measurements, and decide whether two sets of them differ by more than their tolerance and their noise."""

import math
import re
from collections.abc import Mapping, Sequence
from statistics import median_low

from msgspec import Struct

from envdoctor.evidence.signatures import format_summary
from envdoctor.matrix.recipe import MeasureSpec, Recipe
from envdoctor.results.model import Attempt, CellResult
from envdoctor.util.regex import RegexTimeoutError, find_first
from envdoctor.util.text import strip_control_codes
from envdoctor.util.units import Tolerance, parse_tolerance

# Enough to notice a value that changes by itself.
ATTEMPTS = 3
# Where a value changes by itself, a difference must be this many times as large as that change.
_NOISE_FACTOR = 3
_TIME_WORDS = re.compile(r"(?i)time|sec|took|elapsed|duration|latency|speed|(?<![a-z\\])[mµun]?s(?![a-z])")


def is_timed(recipe: Recipe) -> bool:
    """Return whether one of a recipe's measurements may be a timing, which other work would disturb."""
    return any(spec.tolerance or _TIME_WORDS.search(f"{name} {spec.match}") for name, spec in recipe.measure.items())


def read_measurements(output: str, specs: Mapping[str, MeasureSpec]) -> tuple[dict[str, str], list[str]]:
    """Return the values that the output has, by name, and a sentence about each of the others."""
    values, problems = {}, []
    for name, spec in specs.items():
        try:
            text = format_summary(find_first(spec.match, strip_control_codes(output)) or "")
        except RegexTimeoutError as error:
            problems.append(f"{name} was not measured: {error}.")
            continue
        if not text:
            problems.append(f"{name} was not measured: nothing in the log matches {spec.match}")
        elif spec.tolerance and not _is_number(text):
            problems.append(f'{name} was not measured: it has a tolerance, and "{text}" is not a number.')
        else:
            values[name] = text
    return values, problems


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class Sample(Struct, frozen=True):
    """The values of one measurement in the attempts of one configuration. There is at least one."""

    texts: list[str]
    tolerance: Tolerance | None = None

    @classmethod
    def of_cell(cls, cell: CellResult, name: str) -> "Sample | None":
        """Return a cell's values, or None if it printed none."""
        texts = [attempt.measurements[name] for attempt in cell.attempts if name in attempt.measurements]
        spec = cell.recipe.measure.get(name) if cell.recipe else None
        return cls(texts, parse_tolerance(spec.tolerance) if spec and spec.tolerance else None) if texts else None

    @property
    def numbers(self) -> list[float]:
        """Return the values, lowest first, or nothing unless all are finite numbers."""
        are_finite = all(_is_number(text) and math.isfinite(float(text)) for text in self.texts)
        return sorted(map(float, self.texts)) if are_finite else []

    @property
    def value(self) -> str:
        """Return the median as it was printed, or the first value if they are not numbers."""
        if not self.numbers:
            return self.texts[0]
        return median_low((float(text), text) for text in self.texts)[1]

    @property
    def is_steady(self) -> bool:
        """Return whether the attempts agree within the tolerance."""
        numbers = self.numbers
        if self.tolerance and numbers:
            return not exceeds(numbers[0], numbers[-1], self.tolerance)
        return len(set(self.texts)) == 1

    def differs_from(self, other: "Sample") -> bool:
        """Return whether the two differ by more than the tolerance, and by more than their own attempts do."""
        is_steady = self.is_steady and other.is_steady
        if not (self.numbers and other.numbers) or (is_steady and not self.tolerance):
            return is_steady and self.value != other.value
        low, high = sorted((self, other), key=lambda sample: float(sample.value))
        if low.numbers[-1] >= high.numbers[0]:
            return False
        for sample in (low, high):
            noise = 0 if sample.is_steady else sample.numbers[-1] - sample.numbers[0]
            if float(high.value) - float(low.value) <= _NOISE_FACTOR * noise:
                return False
        return not self.tolerance or exceeds(float(low.value), float(high.value), self.tolerance)


def exceeds(one: float, other: float, tolerance: Tolerance) -> bool:
    """Return whether two numbers are further apart than the tolerance. A percentage is of the smaller one."""
    smaller, larger = sorted((abs(one), abs(other)))
    if tolerance.kind == "absolute":
        return abs(one - other) > tolerance.amount
    if tolerance.kind == "relative":
        return abs(one - other) > tolerance.amount * smaller
    return one * other < 0 or larger > tolerance.amount * smaller


def combine_measurements(attempts: Sequence[Attempt]) -> dict[str, str]:
    """Return one value for each name that some attempt has."""
    texts: dict[str, list[str]] = {}
    for attempt in attempts:
        for name, text in attempt.measurements.items():
            texts.setdefault(name, []).append(text)
    return {name: Sample(values).value for name, values in texts.items()}
