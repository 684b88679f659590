"""The one standard of evidence, for a finding, a boundary, a cause and a change from night to night.

A failure that has never passed counts as steady once `rules_out_chance` says so. If it has both passed and failed,
`FailureRate.passes_needed` says how many passes show that a configuration does not have it.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.util.text import pluralize

# The budget: the most attempts that one configuration gets.
MAX_ATTEMPTS = 50
# The accepted chance that an answer rests on a lucky pass.
RISK = 0.004
# The time that may go into ruling out chance, for one run of a matrix or one search, while nothing looks flaky.
SECONDS_FOR_CHECKS = 60
# The rates of failure that must not be taken for steady, or for a pass.
_RATES = (0.3, 0.4, 0.5, 0.6, 0.7)
# This many runs show a failure at any of those rates, or a pass.
RUNS_TO_SHOW = math.ceil(math.log(RISK) / math.log(max(_RATES)))


def rules_out_chance(failures_again: int, passes_again: int = 0) -> bool:
    """Return whether runs that were repeated, and gave the same result again, are too many for a flaky repro.

    The first run of each configuration does not count, since a search would take either result of it as an answer.
    """
    return all(rate**failures_again * (1 - rate) ** passes_again <= RISK for rate in _RATES)


@cache
def count_missing_runs(again: int, others_again: int) -> int:
    """Return how many more runs of one side would rule out chance. `others_again` is the count of the other side."""
    return next(count for count in range(RUNS_TO_SHOW + 1) if rules_out_chance(again + count, others_again))


def describe_few_runs(count: int) -> str:
    """Return a phrase for an answer that `rules_out_chance` does not accept."""
    return f"rests on only {pluralize(count, 'run')}, too few to rule out chance"


class FailureRate(Struct, frozen=True):
    """How often a failure was seen."""

    failures: int = 0
    attempts: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "FailureRate":
        """Count outcomes. Those that are neither a pass nor a failure are ignored."""
        failed = [outcome.failure for outcome in outcomes if outcome.failure or outcome is Outcome.PASS]
        return cls(sum(failed), len(failed))

    def __add__(self, other: "FailureRate") -> "FailureRate":
        return FailureRate(self.failures + other.failures, self.attempts + other.attempts)

    @property
    def flaky(self) -> bool:
        """Return whether some attempts failed, and some did not."""
        return 0 < self.failures < self.attempts

    def passes_needed(self, comparisons: int = 1) -> int:
        """Return how many passes in a row show that a configuration does not fail at this rate.

        `comparisons` is how many configurations could pass by luck; they share the risk.
        The test is Fisher's exact test, so a rate that rests on few attempts asks for more passes.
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
    variance = share * (1 - share)
    return any(abs(rate.failures - share * rate.attempts) > 4 * math.sqrt(rate.attempts * variance) for rate in rates)
