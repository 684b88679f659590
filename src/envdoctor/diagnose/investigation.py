"""Drive a search with real trials, and collect what it measures."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from envdoctor.diagnose import measuring
from envdoctor.diagnose.answer import Conclusion, Verdict
from envdoctor.diagnose.diagnosis import Diagnosis
from envdoctor.diagnose.ends import compare_ends, count_tries_to_fail
from envdoctor.diagnose.journal import Journal
from envdoctor.diagnose.model import OTHER, Difference, End, Key, Mix, TrialResult, Trials, list_differences
from envdoctor.diagnose.observations import Observations
from envdoctor.diagnose.python.trials import PythonTrials
from envdoctor.diagnose.search import Problem, find_causes
from envdoctor.diagnose.secrets import reveal_causes
from envdoctor.errors import SetupError
from envdoctor.util.text import pluralize

log = logging.getLogger(__name__)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a diagnosis. `suspects` are the differences that were not cleared yet."""

    def __init__(self, suspects: list[Difference]) -> None:
        super().__init__()
        self.suspects = suspects


class Investigation:
    """One diagnosis in progress. `diagnosis` always has what is known so far."""

    def __init__(self, diagnosis: Diagnosis, executor: Executor, journal_path: Path | None = None) -> None:
        notes = list(dict.fromkeys([*diagnosis.good.notes, *diagnosis.bad.notes]))
        self.diagnosis = replace(diagnosis, untried=list_differences(diagnosis.good, diagnosis.bad), notes=notes)
        self._executor = executor
        self._journal_path = journal_path
        self._suspects = self.diagnosis.untried

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turn a failure to set up into the conclusion, and Ctrl-C into `Interrupted`."""
        try:
            yield
        except SetupError as error:
            verdict: Verdict = "unreproducible" if error.outcome.measured else "inconclusive"
            self.diagnosis = replace(self.diagnosis, conclusion=Conclusion(verdict, error.summary))
        except KeyboardInterrupt:
            raise Interrupted(self._suspects) from None

    def search(self, trials: Trials, repeat: int | None, stop: threading.Event | None = None) -> None:
        """Confirm the real ends, prepare the trials, and search. Once `stop` is set, no more trials are started."""
        spec = self.diagnosis.recipe.measure.get(measuring.NAME)
        measured = measuring.MeasuredTrials(trials, spec) if spec else None
        journal = Journal(measured or trials, self._executor, self._journal_path)

        def run(mixes: Sequence[Mix]) -> list[TrialResult]:
            if stop and stop.is_set():
                raise SetupError("the run was stopped")
            return journal.run(mixes)

        observations = Observations(run, repeat or 1)
        notes = []
        try:
            problem = None
            if measured:
                problem = self._measure_good_side(trials, measured)
                notes.append(measured.describe())
            real = self._run_real_ends(journal, repeat or 1)
            conclusion = compare_ends(real["good"], real["bad"]) if len(real) == 2 else None
            if not conclusion:
                problem = replace(problem, real=real) if problem else self._prepare(trials, real)
                conclusion = self._compare_with_other_end(real, observations)
                conclusion = conclusion or find_causes(problem, observations, self._set_suspects)
            if conclusion.verdict == "same" and len(real) < 2 and not self._is_rebuilt_exactly(trials):
                reason = (
                    f"The sides could not be rebuilt exactly, and as rebuilt they behave alike.\n{conclusion.reason}"
                )
                conclusion = Conclusion("unreproducible", reason)
            notes += conclusion.notes
            reveal_causes(change.difference for cause in conclusion.causes for change in cause.changes)
            if observations.flaky_rate and conclusion.causes:
                runs = pluralize(observations.passes_needed, "run")
                notes.append(f"The command fails {observations.flaky_rate.describe()}, so a pass counted after {runs}.")
            self.diagnosis = replace(self.diagnosis, conclusion=conclusion)
        finally:
            journal.stopped = True
            notes = [*self.diagnosis.notes, *trials.notes, *notes]
            total = journal.runs + (measured.extra_runs if measured else 0)
            self.diagnosis = replace(self.diagnosis, trials=journal.trials, runs=total, notes=notes)

    def wait(self) -> None:
        """Start no more trials, and wait for the running ones to end."""
        self._executor.shutdown(cancel_futures=True)

    def _measure_good_side(self, trials: Trials, measured: measuring.MeasuredTrials) -> Problem | None:
        """Learn the good value. If the side had to be rebuilt for that, return the prepared problem."""
        if self._executor.submit(measured.measure_good_side, real=True).result():
            return None
        problem = self._prepare(trials, {})
        self._executor.submit(measured.measure_good_side, real=False).result()
        return problem

    def _is_rebuilt_exactly(self, trials: Trials) -> bool:
        return not isinstance(trials, PythonTrials) or (trials.is_exact and not self.diagnosis.untried)

    def _run_real_ends(self, journal: Journal, repeat: int) -> dict[End, TrialResult]:
        """Run each real environment. A bad one that passes is run again, in case it is flaky."""
        real = journal.run_real(["good", "bad"])
        if "bad" in real and ("good" not in real or real["good"].passed):
            for _ in range(max(repeat, count_tries_to_fail(real["bad"])) - 1):
                if real["bad"].passed:
                    real |= journal.run_real(["bad"])
        return real

    def _compare_with_other_end(self, real: Mapping[End, TrialResult], observations: Observations) -> Conclusion | None:
        """Return the conclusion if the only real end does not behave as the user said."""
        if len(real) != 1:
            return None
        [(end, result)] = real.items()
        if result.classification.outcome.measured and result.passed == (end == "good"):
            return None
        results = {end: result, OTHER[end]: observations.measure(Mix(OTHER[end]))}
        return compare_ends(results["good"], results["bad"])

    def _prepare(self, trials: Trials, real: Mapping[End, TrialResult]) -> Problem:
        aliases: Mapping[Key, Sequence[str]] = {}
        untried = []
        if isinstance(trials, PythonTrials):
            log.info("Installing both sides.")
            trials.prepare(self._executor)
            aliases = trials.modules
            tried = {difference.key for difference in trials.differences}
            untried = [difference for difference in self.diagnosis.untried if difference.key not in tried]
            mixer = trials.mixer
            good, bad = (replace(side, python=mixer.read_python(Mix(end))) for end, side in mixer.sides.items())
            self.diagnosis = replace(self.diagnosis, rebuilt=(good, bad))
        self.diagnosis = replace(self.diagnosis, differences=trials.differences, untried=untried)
        self._suspects = trials.differences
        log.info("%s to try.", pluralize(len(trials.differences), "difference"))
        links = self._executor.submit(trials.list_links).result()
        return Problem(trials.differences, links, trials.list_releases, aliases, real, trials.list_yanked)

    def _set_suspects(self, keys: list[Key]) -> None:
        differences = self.diagnosis.by_key
        self._suspects = [differences[key] for key in dict.fromkeys(keys)]
