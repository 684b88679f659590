"""An `Engine` that builds and runs nothing, and gives the outcomes that a test scripts."""

import threading
from collections import Counter

from envdoctor.engines.common import AttemptResult, BuiltEnvironment
from envdoctor.evidence.model import Crash, StepResult
from envdoctor.results.model import Host, Lock

_STEP_RESULTS = {
    "pass": StepResult(exit=0, traced=True),
    "fail": StepResult(exit=1, output="wrong answer\n", stderr="wrong answer\n", traced=True),
    "crash": StepResult(exit=139, traced=True, deaths=[Crash("SIGSEGV", "repro")]),
    "timeout": StepResult(exit=137, timed_out=True, traced=True),
}


class FakeEngine:
    """Pass it as `engine` to `run_plan` or `bisect`.

    An engine never sees a cell's id, so a cell is known by its `run` command, and an environment by its `setup`
    commands. Write the matrix with, say, `run: n={{ n }}`.

    `outcomes` is a function of the cell and the attempt's number (from 0), or a dict by cell. A list in the dict has
    one item for each attempt, and its last item repeats. Other cells pass. An outcome is "pass", "fail", "crash",
    "timeout", a `StepResult`, or an exception to raise. `build_errors` has exceptions by environment.

    `builds` and `attempts` count the calls, and `calls` lists them in order.
    """

    def __init__(self, outcomes=None, build_errors=None, arch="x86_64"):
        self.host = Host("linux", arch, engine="fake")
        self.builds = Counter()
        self.attempts = Counter()
        self.calls = []
        self._outcomes = outcomes or {}
        self._build_errors = build_errors or {}
        self._lock = threading.Lock()

    def prepare(self, recipe, progress):
        name = "\n".join(recipe.environment.setup)
        with self._lock:
            self.builds[name] += 1
            self.calls.append(("build", name))
        if name in self._build_errors:
            raise self._build_errors[name]
        return BuiltEnvironment(name, Lock(), {}, f"{self.host.os}/{self.host.arch}")

    def attempt(self, environment, recipe, steps):
        with self._lock:
            number = self.attempts[recipe.run]
            self.attempts[recipe.run] += 1
            self.calls.append(("attempt", recipe.run))
        outcome = self._get_outcome(recipe.run, number)
        if isinstance(outcome, BaseException):
            raise outcome
        if isinstance(outcome, str):
            outcome = _STEP_RESULTS[outcome]
        # Probes and the build come before the repro, and always succeed.
        return AttemptResult([_STEP_RESULTS["pass"]] * (len(steps) - 1) + [outcome], [])

    def shell(self, environment, recipe, command):
        raise NotImplementedError("the fake engine has no shell")

    def close(self):
        pass

    def _get_outcome(self, cell, number):
        if callable(self._outcomes):
            return self._outcomes(cell, number)
        outcome = self._outcomes.get(cell, "pass")
        if isinstance(outcome, list):
            return outcome[min(number, len(outcome) - 1)]
        return outcome
