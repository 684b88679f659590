"""Run only the failing tests of a slow pytest suite in each trial, and the whole command to confirm the answer."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from envdoctor.doctor.diagnosis import REAL, Diagnosis
from envdoctor.doctor.model import FIX_LINE, ONLY_TESTS, WHOLE
from envdoctor.evidence.comparison import is_same_failure
from envdoctor.search.oracle import Oracle, Run, RunStates, StartAgain
from envdoctor.state import End, State
from envdoctor.util.text import join_limited, pluralize

log = logging.getLogger(__name__)

_SLOW_SECONDS = 5
# Tests that fail in the same way are likely to have the same cause.
_MAX_ALIKE, _MAX_TESTS = 2, 12


class Widened(Exception):
    """The whole command has failed where the chosen tests passed. The search must be made again."""


class Narrowing:
    """Runs states for its `oracle`: whole until one run is slow, and from then on only the tests that have failed."""

    def __init__(self, run: RunStates, diagnosis: Diagnosis, repeat: int, *, is_off: bool) -> None:
        self.oracle = Oracle(self._run_states, repeat)
        self._run, self._diagnosis = run, diagnosis
        self._whole: dict[State, Run] = {}
        self._tests: list[str] = []
        self._is_checked, self._is_off = False, is_off

    def confirm(self, passing: State) -> None:
        """Run the whole command in a state in which the chosen tests pass. Raise Widened if it fails."""
        if self._tests and self.oracle.measure(passing.edit({WHOLE: "yes"})).failed:
            self._turn_off()
            raise Widened

    def list_notes(self) -> list[str]:
        """Return a sentence on what the trials ran, if that was not the whole command."""
        if not self._tests:
            return []
        names = f"{join_limited([name for name in self._tests if name], 3) or 'the first tests'}"
        count = sum(ONLY_TESTS not in state for state, _ in self._diagnosis.trials)
        return [f"The whole suite ran {pluralize(count, 'time')}. The other trials ran only what failed: {names}."]

    def _run_states(self, states: Sequence[State]) -> Iterator[tuple[State, Run]]:
        wanted = [state for state in states if not _is_whole(state)]
        if wanted and not (self._is_checked or self._is_off) and (self._tests or self._choose_tests()):
            yield from self._check_tests()
        for sent, run in self._run([state if _is_whole(state) else self._narrow(state) for state in states]):
            state = sent.edit({ONLY_TESTS: None})
            if state == sent:
                self._whole.setdefault(state, run)
            yield state, run
            if self._tests and (FIX_LINE in state or WHOLE in state) and run.failed and self._add_tests(run):
                self._is_checked = False
                self._forget()
                raise Widened

    def _narrow(self, state: State) -> State:
        return state.edit({ONLY_TESTS: json.dumps(self._tests) if self._tests else None})

    def _find_whole(self, end: End) -> Run | None:
        state = self._diagnosis.ends.get(end)
        return None if state is None else self._whole.get(state) or self._whole.get(REAL[end])

    def _choose_tests(self) -> bool:
        """Choose the tests, once a run of pytest has been slow, and the ends have behaved as they should."""
        slow = [run for run in self._whole.values() if run.seconds > _SLOW_SECONDS and run.failed_tests is not None]
        good, bad = self._find_whole("good"), self._find_whole("bad")
        if not (slow and bad and bad.failed and (self._diagnosis.is_alone or (good and good.passed))):
            return False
        for run in (bad, *slow):
            self._add_tests(run)
        # With an error in conftest.py no test has failed, and any will do.
        self._tests = self._tests or [""]
        return True

    def _add_tests(self, run: Run) -> bool:
        """Add some of the tests that failed in a run, more each time. Return whether there were any new ones."""
        alike: Counter[str] = Counter()
        new = []
        for name, signature in run.failed_tests or ():
            alike[signature] += name not in self._tests
            new += [name] if name not in self._tests and alike[signature] <= _MAX_ALIKE + len(self._tests) else []
        self._tests += new[: _MAX_TESTS + len(self._tests)]
        return bool(new)

    def _check_tests(self) -> Iterator[tuple[State, Run]]:
        """Start the search again with the chosen tests, unless they behave in another way without the rest."""
        log.info("Trials run only %s from here on.", pluralize(len(self._tests), "failing test"))
        ends = {end: (state, self._find_whole(end)) for end, state in self._diagnosis.ends.items()}
        runs = dict(self._run([self._narrow(state) for state, _ in ends.values()]))
        checked = [(state, whole, runs[self._narrow(state)]) for state, whole in ends.values() if whole]
        is_alike = all(is_same_failure(whole.classification, run.classification) for _, whole, run in checked)
        is_faster = max(run.seconds for run in runs.values()) < 0.75 * max(run.seconds for run in self._whole.values())
        if not (is_alike and is_faster):
            log.info("Without the other tests they are no faster, or behave differently. Trials run the whole suite.")
            self._turn_off()
            raise StartAgain
        self._is_checked = True
        self._forget()
        yield from ((state, replace(run, opened=whole.opened)) for state, whole, run in checked)
        raise StartAgain

    def _forget(self) -> None:
        """Keep only the runs that other tests cannot change. With no good side, runs must have the same tests."""
        passing = [state for state, run in self._whole.items() if run.passed and not self._diagnosis.is_alone]
        # The oracle judges by a state's first run whether there is time to repeat it, and it repeats the ends.
        self.oracle.forget(keep={*REAL.values(), *passing} - set(self._diagnosis.ends.values()))

    def _turn_off(self) -> None:
        self._tests, self._is_off = [], True
        self._forget()
        for end, state in self._diagnosis.ends.items():
            self.oracle.runs[state] = list(filter(None, [self._find_whole(end)]))


def _is_whole(state: State) -> bool:
    return FIX_LINE in state or WHOLE in state or state in REAL.values()
