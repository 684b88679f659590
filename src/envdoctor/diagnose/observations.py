"""Collect the runs of each mix, and decide when a pass can be believed."""

from collections.abc import Callable, Sequence
from enum import Enum

from msgspec import Struct

from envdoctor.analysis.flakiness import MAX_ATTEMPTS, FailureRate
from envdoctor.diagnose.model import Mix, TrialResult
from envdoctor.evidence.model import Classification

# Runs each mix once, in any order, and returns the results in the order of the mixes.
RunMixes = Callable[[Sequence[Mix]], list[TrialResult]]

# How many passes could mislead one search. They share the accepted risk.
_COMPARISONS = 10
_MIN_SAMPLE = 12
# A flaky mix is run this many times at once.
_BATCH = 4


class Answer(Enum):
    """How a mix behaves, compared with the failure that is searched for."""

    PASSES = "passes"
    SAME_FAILURE = "same failure"
    OTHER_FAILURE = "other failure"
    UNKNOWN = "unknown"


class StartAgain(Exception):
    """The repro turned out to vary from run to run, so earlier conclusions must be drawn again."""


class TooFlaky(Exception):
    """The repro fails so rarely that no pass can be believed."""


class MixRuns(Struct, frozen=True):
    """One mix and all its runs."""

    mix: Mix
    results: list[TrialResult]

    @property
    def rate(self) -> FailureRate:
        """Return how often it failed."""
        return FailureRate.of(result.classification.outcome for result in self.results if result.ran)

    @property
    def failures(self) -> list[TrialResult]:
        """Return the runs in which the command failed."""
        return [result for result in self.results if result.failed]


class Observations:
    """Runs mixes on demand, and never more often than an answer needs."""

    def __init__(self, run: RunMixes, repeat: int = 1) -> None:
        """`repeat` is the least number of runs after which a pass is believed."""
        self._run = run
        self._by_mix: dict[object, MixRuns] = {}
        self.passes_needed = repeat
        # Set once a mix has both passed and failed.
        self.flaky_rate: FailureRate | None = None
        self._rated: list[Mix] = []
        self._signatures_vary = False

    def get(self, mix: Mix) -> MixRuns:
        """Return the runs of a mix so far."""
        return self._by_mix.setdefault(mix.identity, MixRuns(mix, []))

    def count(self, failure: Classification) -> int:
        """Return how many runs, of any mix, failed in this way."""
        failures = [run for runs in self._by_mix.values() for run in runs.failures]
        return sum(self.is_same_failure(run.classification, failure) for run in failures)

    def sample(self, wanted: Sequence[tuple[Mix, int]]) -> None:
        """Run each mix until it has that many runs. Raise StartAgain if that shows that the repro varies."""
        mixes: list[Mix] = []
        for mix, count in wanted:
            mixes += [mix] * (count - len(self.get(mix).results) - mixes.count(mix))
        self._record(mixes)
        for mix, _ in wanted:
            self._check_is_steady(self.get(mix))

    def measure(self, mix: Mix) -> TrialResult:
        """Return a failure of the mix, or a pass once that can be believed, or why it could not be run."""
        runs = self.get(mix)
        self.sample([(mix, 1)])
        while not runs.failures and 0 < runs.rate.attempts < self.passes_needed:
            before = runs.rate.attempts
            self.sample([(mix, len(runs.results) + min(self.passes_needed - before, _BATCH))])
            if runs.rate.attempts == before:
                return runs.results[-1]
        return (runs.failures or runs.results)[0]

    def ask(self, mix: Mix, failure: Classification) -> Answer:
        """Return how a mix behaves."""
        result = self.measure(mix)
        if result.passed:
            return Answer.PASSES
        if not self.get(mix).failures:
            return Answer.UNKNOWN
        if self.is_same_failure(result.classification, failure):
            return Answer.SAME_FAILURE
        return Answer.OTHER_FAILURE

    def is_same_failure(self, first: Classification, second: Classification) -> bool:
        """Compare signatures or, if one mix has failed with several, only outcomes."""
        return first.outcome is second.outcome and (self._signatures_vary or first.signature == second.signature)

    def _record(self, mixes: list[Mix]) -> None:
        if mixes:
            for mix, result in zip(mixes, self._run(mixes), strict=True):
                self.get(mix).results.append(result)

    def _check_is_steady(self, runs: MixRuns) -> None:
        changed = False
        is_news = self.flaky_rate is None or self._is_much_rarer(runs.rate)
        if runs.rate.flaky and is_news and runs.mix not in self._rated:
            self._rated.append(runs.mix)
            self._measure_rate(runs)
            changed = True
        if not self._signatures_vary and len({run.classification.signature for run in runs.failures}) > 1:
            self._signatures_vary = changed = True
        if changed:
            raise StartAgain

    def _is_much_rarer(self, rate: FailureRate) -> bool:
        """Return whether a failure came so late that the passes that are believed now may be too few."""
        return rate.failures == 1 and rate.attempts > max(self.passes_needed * 3 // 4, _BATCH)

    def _measure_rate(self, runs: MixRuns) -> None:
        """Run a flaky mix until its rate says how many passes are needed."""
        size = max(_MIN_SAMPLE, len(runs.results) + _BATCH)
        while True:
            self._record([runs.mix] * (min(size, MAX_ATTEMPTS) - len(runs.results)))
            self.flaky_rate = runs.rate
            needed = runs.rate.passes_needed(_COMPARISONS)
            # A larger sample lowers the number of passes, and those are paid for in every step of the search.
            if needed <= len(runs.results):
                break
            if size >= MAX_ATTEMPTS:
                raise TooFlaky
            size *= 2
        self.passes_needed = max(self.passes_needed, needed)
