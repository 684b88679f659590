"""Answer how a state behaves. Every search asks an oracle, which keeps the runs and repeats them against chance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import TypeVar

from msgspec import Struct

from envdoctor.errors import SetupError
from envdoctor.evidence.classify import classify_setup_error
from envdoctor.evidence.comparison import add_attempts, is_same_failure
from envdoctor.evidence.model import Classification
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.search.chance import MAX_ATTEMPTS, RUNS_TO_SHOW, SECONDS_FOR_CHECKS, FailureRate, rules_out_chance
from envdoctor.state import State

T = TypeVar("T")
# How many passes could mislead one search. They share the accepted risk.
_COMPARISONS = 4
_MIN_SAMPLE = 12
# A flaky state is run this many times at once.
_BATCH = 4
# The fewest runs that rule out chance are this many more on each side of an answer.
_CHECKS = next(count for count in range(MAX_ATTEMPTS) if rules_out_chance(count, count))


class Run(Struct, frozen=True):
    """How one run ended."""

    classification: Classification
    log: str = ""
    seconds: float = 0
    # Whether the command was started.
    ran: bool = True
    # The limits of the measurement, as sentences.
    caveats: list[str] = []
    # The files that it tried to read or to run, if those were recorded.
    opened: list[str] = []
    # How it went around the environment that it was given, if it did.
    bypass: str = ""
    # The name and the signature of each test that failed, if pytest's tests were recorded.
    failed_tests: list[tuple[str, str]] | None = None

    @classmethod
    def from_error(cls, error: SetupError) -> "Run":
        """Return the run of a state that could not be set up."""
        return cls(classify_setup_error(error), error.log or error.summary, ran=False)

    @property
    def passed(self) -> bool:
        """Whether the command passed."""
        return self.classification.outcome is Outcome.PASS

    @property
    def failed(self) -> bool:
        """Whether the command ran, and failed."""
        return self.ran and self.classification.outcome.failure


# Runs each state once, in any order. A state is listed as often as it is to run.
RunStates = Callable[[Sequence[State]], Iterable[tuple[State, Run]]]


class CellRuns:
    """Runs states for an oracle as cells of a matrix. `cells` has all the attempts of each state."""

    def __init__(self, measure: Callable[[State, int | None], CellResult]) -> None:
        """`measure` gives that many new attempts, or for None as many as the recipe says."""
        self.cells: dict[State, CellResult] = {}
        self._measure = measure

    def __call__(self, states: Sequence[State]) -> Iterator[tuple[State, Run]]:
        for state, count in Counter(states).items():
            old = self.cells.get(state)
            new = self._measure(state, count if old else None)
            if old is None or (old.evidence and new.evidence):
                self.cells[state] = add_attempts(old, new) if old else new
            for attempt in new.attempts:
                is_typical = (attempt.outcome, attempt.signature) == (new.outcome, new.signature)
                other = Classification(attempt.outcome, signature=attempt.signature)
                seconds = attempt.seconds + attempt.build_seconds
                yield state, Run(Classification.of(new) if is_typical else other, seconds=seconds)


class Answer(Enum):
    """How a state behaves, compared with the failure that is searched for."""

    PASSES = "passes"
    SAME_FAILURE = "same failure"
    OTHER_FAILURE = "other failure"
    UNKNOWN = "unknown"


class TooFlaky(Exception):
    """The repro fails so rarely that no pass can be believed."""


class StartAgain(Exception):
    """Earlier conclusions must be drawn again, such as when the repro turns out to vary from run to run."""


class Oracle:
    """Runs states on demand, and never more often than an answer needs. Ask it only inside `solve`."""

    def __init__(self, run: RunStates, repeat: int = 1) -> None:
        """`repeat` is the least number of runs after which a pass is believed."""
        self.runs: dict[State, list[Run]] = defaultdict(list)
        self.passes_needed = repeat
        # Set once a state has both passed and failed.
        self.flaky_rate: FailureRate | None = None
        self._run = run
        self._rated: set[State] = set()
        self._expected: list[State] = []
        self._signatures_vary = False
        self._spare_seconds: float = SECONDS_FOR_CHECKS

    def solve(self, search: Callable[[], T]) -> T:
        """Return what a search finds. It starts again, with the runs so far, whenever the repro is seen to vary."""
        while True:
            try:
                return search()
            except StartAgain:
                continue

    def forget(self, keep: Collection[State]) -> None:
        """Drop the runs of all other states, since the repro has changed."""
        for state in self.runs.keys() - set(keep):
            del self.runs[state]
        self._spare_seconds = SECONDS_FOR_CHECKS

    def get_rate(self, state: State) -> FailureRate:
        """Return how often a state has failed so far."""
        return FailureRate.of(run.classification.outcome for run in self.runs[state] if run.ran)

    def collect(self, wanted: Mapping[State, int]) -> None:
        """Run each state until it has that many runs, and conclude nothing from them."""
        states = [state for state, count in wanted.items() for _ in range(count - len(self.runs[state]))]
        for state, run in self._run(states) if states else ():
            self.runs[state].append(run)

    def sample(self, wanted: Mapping[State, int]) -> None:
        """Run each state until it has that many runs. A lone run takes one along that `expect` has asked for."""
        if sum(max(count - len(self.runs[state]), 0) for state, count in wanted.items()) == 1:
            due = [state for state in self._expected if 0 < len(self.runs[state]) <= _CHECKS and state not in wanted]
            wanted = self._limit({state: len(self.runs[state]) + 1 for state in due[:1]}) | dict(wanted)
        self.collect(wanted)
        for state in wanted:
            self._check_is_steady(state)

    def expect(self, state: State) -> None:
        """Have a state repeated beside other runs, since `confirm` will need that, and a core would be idle."""
        self._expected.append(state)

    def measure(self, state: State) -> Run:
        """Return a failure of the state, or a pass once that can be believed, or why it could not be run."""
        runs = self.runs[state]
        self.sample({state: 1})
        while not (rate := self.get_rate(state)).failures and 0 < rate.attempts < self.passes_needed:
            self.sample({state: len(runs) + min(self.passes_needed - rate.attempts, _BATCH)})
            if self.get_rate(state) == rate:
                return runs[-1]
        return next((run for run in runs if run.failed), runs[0])

    def ask(self, state: State, failure: Classification) -> Answer:
        """Return how a state behaves."""
        run = self.measure(state)
        if not run.failed:
            return Answer.PASSES if run.passed else Answer.UNKNOWN
        return Answer.SAME_FAILURE if self.is_same_failure(run.classification, failure) else Answer.OTHER_FAILURE

    def is_same_failure(self, first: Classification, second: Classification) -> bool:
        """Compare two failures. If one state has failed in several ways, only their outcomes count."""
        return first.outcome is second.outcome and (self._signatures_vary or is_same_failure(first, second))

    def look_for_failure(self, state: State) -> int | None:
        """Run a state that passes, and should not, until it is clear that this is no luck. Return as `confirm` does."""
        wanted = self._limit({state: RUNS_TO_SHOW})[state]
        for count in (*range(_BATCH, wanted, _BATCH), wanted):
            self.sample({state: count})
        return wanted if wanted < RUNS_TO_SHOW else None

    def confirm(self, failing: State, others: Sequence[State]) -> int | None:
        """Run the states that an answer rests on again: one that fails, and those that lack its failure.

        Return None if chance is ruled out, and otherwise on how many runs the answer rests.
        """
        failure = self.measure(failing).classification
        others = [state for state in others if self.get_rate(state).attempts]
        if self.flaky_rate or failure.outcome in (Outcome.BUILD_FAILED, Outcome.UNINSTALLABLE):
            return None
        missing = _CHECKS - self._count_repeats(failure)
        wanted = dict.fromkeys(others, 1 + _CHECKS) | {failing: len(self.runs[failing]) + missing}
        self.sample(self._limit(wanted))
        fewest = min((self.get_rate(state).attempts for state in others), default=1)
        if rules_out_chance(self._count_repeats(failure), fewest - 1):
            return None
        return sum(self.get_rate(state).attempts for state in wanted)

    def _count_repeats(self, failure: Classification) -> int:
        """Return how often a state that had failed in this way did so again."""
        counts = [
            sum(run.failed and self.is_same_failure(run.classification, failure) for run in runs)
            for runs in self.runs.values()
        ]
        return sum(count - 1 for count in counts if count)

    def _limit(self, wanted: Mapping[State, int]) -> dict[State, int]:
        """Return as many of the wanted runs as there is time for. Each state may always have two."""
        counts = {state: len(self.runs[state]) for state in wanted}
        for _ in range(max(wanted.values(), default=0)):
            for state, count in counts.items():
                seconds = self.runs[state][0].seconds
                if count < wanted[state] and (count < 2 or seconds <= self._spare_seconds):
                    counts[state] += 1
                    self._spare_seconds -= seconds
        return counts

    def _check_is_steady(self, state: State) -> None:
        rate = self.get_rate(state)
        # A failure that comes this late shows that the passes that are believed now may be too few.
        is_much_rarer = rate.failures == 1 and rate.attempts > max(self.passes_needed * 3 // 4, _BATCH)
        is_news = rate.flaky and state not in self._rated and (self.flaky_rate is None or is_much_rarer)
        if is_news:
            self._rated.add(state)
            self._measure_rate(state)
        failures = [run.classification for run in self.runs[state] if run.failed]
        if not self._signatures_vary and not all(is_same_failure(failures[0], other) for other in failures):
            self._signatures_vary = is_news = True
        if is_news:
            raise StartAgain

    def _measure_rate(self, state: State) -> None:
        """Run a flaky state until its rate says how many passes are needed."""
        size = max(_MIN_SAMPLE, len(self.runs[state]) + _BATCH)
        while True:
            self.collect({state: min(size, MAX_ATTEMPTS)})
            rate = self.flaky_rate = self.get_rate(state)
            needed = rate.passes_needed(_COMPARISONS)
            # A larger sample lowers the number of passes, and those are paid for in every step of the search.
            if needed <= len(self.runs[state]):
                break
            if size >= MAX_ATTEMPTS:
                raise TooFlaky(f"the command failed in only {rate.failures} of {rate.attempts} runs of one environment")
            size *= 2
        self.passes_needed = max(self.passes_needed, needed)
