"""Make a changed value count as a failure, for `diagnose --measure`."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from envdoctor.analysis.samples import ATTEMPTS, Sample, read_measurements
from envdoctor.diagnose.model import End, Mix, TrialResult, Trials
from envdoctor.errors import SetupError
from envdoctor.evidence.model import Classification
from envdoctor.matrix.recipe import MeasureSpec
from envdoctor.outcome import Outcome
from envdoctor.util.tolerance import parse_tolerance

NAME = "value"
CHANGED_VALUE = "changed value"

_Run = Callable[[], TrialResult | None]


class MeasuredTrials:
    """Runs trials, and fails those that pass with a value that differs from the good side's."""

    def __init__(self, trials: Trials, spec: MeasureSpec) -> None:
        # The runs beyond one for each trial.
        self.extra_runs = 0
        self._trials = trials
        self._spec = spec
        self._good = Sample([], parse_tolerance(spec.tolerance) if spec.tolerance else None)

    def measure_good_side(self, *, real: bool) -> bool:
        """Learn the good value, or raise SetupError. Return False if the side has no real environment."""
        run: _Run = partial(self._trials.run_real, "good") if real else partial(self._trials.run, Mix("good"))
        values = []
        # The first run of a timing may fill caches, so it is not used.
        for _ in range(ATTEMPTS + bool(self._spec.tolerance)):
            result = run()
            if result is None:
                return False
            self.extra_runs += result.ran
            value = self._read(result)
            if isinstance(value, Classification):
                raise SetupError(f"The good side gives no value to compare with: {value.summary}")
            values.append(value)
        self._good = replace(self._good, texts=values[-ATTEMPTS:])
        if not self._good.is_steady:
            advice = "a larger --tolerance" if self._spec.tolerance else "--tolerance, such as 5x or 2%"
            raise SetupError(f"The good side's value changes by itself: {', '.join(self._good.texts)}. Give {advice}.")
        return True

    def describe(self) -> str:
        """Say what counts as a failure."""
        tolerance = f" by more than {self._spec.tolerance}" if self._spec.tolerance else ""
        return f"A run counts as failing if its value differs{tolerance} from the good side's, {self._good.value}."

    def run(self, mix: Mix) -> TrialResult:
        """Run the command in a mix."""
        result = self._judge(partial(self._trials.run, mix))
        assert result
        return result

    def run_real(self, end: End) -> TrialResult | None:
        """Run the command in a real environment, if the end has one."""
        return self._judge(partial(self._trials.run_real, end))

    def _judge(self, run: _Run) -> TrialResult | None:
        """Run once. With a tolerance, a value that differs may be noise, so it must differ in a few runs."""
        for number in range(ATTEMPTS if self._spec.tolerance else 1):
            result = run()
            if result is None:
                return None
            self.extra_runs += number > 0
            value = self._read(result)
            if isinstance(value, Classification):
                return replace(result, classification=value)
            if not replace(self._good, texts=[value]).differs_from(self._good):
                return result
            summary = f"The value is {value}, and {self._good.value} on the good side"
            failed = replace(result, classification=Classification(Outcome.FAIL, summary, CHANGED_VALUE))
        return failed

    def _read(self, result: TrialResult) -> str | Classification:
        """Return a run's value, or else what happened instead."""
        if not result.passed:
            return result.classification
        values, problems = read_measurements(result.log, {NAME: self._spec})
        return values.get(NAME) or Classification(Outcome.ERROR, f"The {problems[0]}")
