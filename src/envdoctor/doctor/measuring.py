"""Make a changed value count as a failure, for `diagnose --measure`."""

from collections.abc import Callable

from msgspec.structs import replace

from envdoctor.errors import SetupError
from envdoctor.evidence.model import Classification
from envdoctor.evidence.samples import ATTEMPTS, Sample, read_measurements
from envdoctor.matrix.recipe import MeasureSpec
from envdoctor.outcome import Outcome
from envdoctor.search.oracle import Run
from envdoctor.state import State
from envdoctor.util.units import parse_tolerance

NAME = "value"
CHANGED_VALUE = "changed value"


class ValueJudge:
    """Runs states, and fails those that pass with a value that differs from the good side's."""

    def __init__(self, run: Callable[[State], Run], spec: MeasureSpec) -> None:
        self._run = run
        self._spec = spec
        self._good = Sample([], parse_tolerance(spec.tolerance) if spec.tolerance else None)

    def learn(self, good: State) -> str:
        """Measure the good value, and return a sentence on what counts as a failure. Raise SetupError without one."""
        values = []
        # The first run of a timing may fill caches, so it is not used.
        for _ in range(ATTEMPTS + bool(self._spec.tolerance)):
            value = self._read(self._run(good))
            if isinstance(value, Classification):
                raise SetupError(f"The good side gives no value to compare with: {value.summary}")
            values.append(value)
        self._good = replace(self._good, texts=values[-ATTEMPTS:])
        if not self._good.is_steady:
            advice = "a larger --tolerance" if self._spec.tolerance else "--tolerance, such as 5x or 2%"
            raise SetupError(f"The good side's value changes by itself: {', '.join(self._good.texts)}. Give {advice}.")
        tolerance = f" by more than {self._spec.tolerance}" if self._spec.tolerance else ""
        return f"A run counts as failing if its value differs{tolerance} from the good side's, {self._good.value}."

    def run(self, state: State) -> Run:
        """Run once. With a tolerance, a value that differs may be noise, so it must differ in a few runs."""
        for _ in range(ATTEMPTS if self._spec.tolerance else 1):
            run = self._run(state)
            value = self._read(run)
            if isinstance(value, Classification):
                return replace(run, classification=value)
            if not replace(self._good, texts=[value]).differs_from(self._good):
                return run
        summary = f"The value is {value}, and {self._good.value} on the good side"
        return replace(run, classification=Classification(Outcome.FAIL, summary, CHANGED_VALUE))

    def _read(self, result: Run) -> str | Classification:
        """Return a run's value, or else what happened instead."""
        if not result.passed:
            return result.classification
        values, problems = read_measurements(result.log, {NAME: self._spec})
        return values.get(NAME) or Classification(Outcome.ERROR, f"The {problems[0]}")
