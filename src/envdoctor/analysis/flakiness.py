"""Decide when passes can be believed, once a failure is known to be flaky.

    rate = FailureRate.of(outcomes)    # the attempts of what is known to fail
    needed = rate.passes_needed()      # above MAX_ATTEMPTS: sample the failure more, or name no cause

The test is Fisher's exact test, so a rate that rests on few attempts asks for more passes.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.samples import combine_measurements
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import CellResult
from envdoctor.results.suites import SuiteResult

# The budget: the most attempts that one configuration gets.
MAX_ATTEMPTS = 50
# The accepted chance that an answer rests on a lucky pass.
RISK = 0.02


class FailureRate(Struct, frozen=True):
    """How often a failure was seen."""

    failures: int = 0
    attempts: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "FailureRate":
        """Count outcomes. Those that are neither a pass nor a failure are ignored."""
        failed = [outcome.failure for outcome in outcomes if outcome.failure or outcome is Outcome.PASS]
        return cls(sum(failed), len(failed))

    @classmethod
    def of_cell(cls, cell: CellResult) -> "FailureRate":
        """Count a cell's attempts."""
        return cls.of(attempt.outcome for attempt in cell.attempts)

    def __add__(self, other: "FailureRate") -> "FailureRate":
        return FailureRate(self.failures + other.failures, self.attempts + other.attempts)

    @property
    def flaky(self) -> bool:
        """Return whether some attempts failed, and some did not."""
        return 0 < self.failures < self.attempts

    def passes_needed(self, comparisons: int = 1) -> int:
        """Return how many passes in a row show that a configuration does not fail at this rate.

        `comparisons` is how many configurations could pass by luck; they share the risk.
        The answer is 1 if the failure is not flaky, and `MAX_ATTEMPTS + 1` if the budget is not enough.
        """
        if not self.flaky:
            return 1
        # The chance that all the failures miss the new attempts, if every attempt is alike.
        chance = 1.0
        for passes in range(1, MAX_ATTEMPTS + 1):
            chance *= 1 - self.failures / (self.attempts + passes)
            if chance * comparisons <= RISK:
                return passes
        return MAX_ATTEMPTS + 1

    def describe(self) -> str:
        """Return a phrase such as "about 30% of the time". It is never rounded to 0% or 100%."""
        percent = 100 * self.failures / self.attempts
        step = 5 if 10 < percent < 90 else 1
        return f"about {min(max(step * round(percent / step), 1), 99)}% of the time"


def count_next_attempts(done: int, needed: int) -> int:
    """Return how many attempts to add now. They at most double, since each round can change what is needed."""
    return max(min(needed, 2 * done, MAX_ATTEMPTS) - done, 0)


def are_rates_different(rates: Sequence[FailureRate]) -> bool:
    """Return whether some rate is too far from their average to be chance: more than four standard deviations."""
    total = sum(rates, FailureRate())
    share = total.failures / total.attempts
    for rate in rates:
        if abs(rate.failures - share * rate.attempts) > 4 * math.sqrt(rate.attempts * share * (1 - share)):
            return True
    return False


def choose_tests(suites: Iterable[SuiteResult | None]) -> SuiteResult | None:
    """Return the tests that stand for several attempts: those with the most failures."""
    return max(filter(None, suites), key=lambda tests: tests.failed, default=None)


def add_attempts(old: CellResult, new: CellResult) -> CellResult:
    """Return one result for two measurements of a cell, which each passed or failed. The worse one describes it."""
    worst = min(old, new, key=lambda cell: (*WORST_FIRST, Outcome.PASS).index(cell.outcome))
    return replace(
        worst,
        attempts=old.attempts + new.attempts,
        tests=choose_tests(cell.tests for cell in (old, new) if cell.outcome is worst.outcome),
        measurements=combine_measurements(old.attempts + new.attempts),
        flaky=old.flaky or new.flaky or old.outcome is not new.outcome,
        caveats=list(dict.fromkeys(old.caveats + new.caveats)),
        follow_up=old.follow_up,
        read_files=old.read_files and (new.read_files or {}) | old.read_files,
    )
