"""One run of a repro, as a search sees it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from envdoctor.errors import SetupError
from envdoctor.evidence.cells import add_attempts
from envdoctor.evidence.classify import classify_setup_error
from envdoctor.evidence.model import Classification
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult
from envdoctor.state import State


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
