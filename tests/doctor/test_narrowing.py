"""A slow suite is run whole only on each side, and to confirm the answer."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.model import ONLY_TESTS, Side, Toolbox
from envdoctor.doctor.run import investigate
from envdoctor.evidence.model import Classification
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.runner.options import RunOptions
from envdoctor.search.causes.model import Problem
from envdoctor.search.oracle import Run
from envdoctor.supervisor import pytest_plugin

NAMES = "abcdefgh"


class Suite:
    """Trials of a suite of a minute, in which test_a fails with version 2 of a, if a is among the `broken`."""

    notes, is_exact, covered, described, failed_installs = [], True, ("pip",), None, []

    def __init__(self, broken, *, stops_early=False, needs_the_rest=False, also_failing=()):
        self.broken, self.stops_early, self.needs_the_rest = broken, stops_early, needs_the_rest
        self.also_failing = also_failing
        self.sides = [Side(end, "environment", pip=dict.fromkeys(NAMES, v)) for end, v in (("good", "1"), ("bad", "2"))]
        self.whole_runs = 0

    def prepare(self, executor, opened):
        return Problem(*(side.state for side in self.sides))

    def find_tools(self, keys):
        return Toolbox()

    def run(self, state):
        only = json.loads(state.get(ONLY_TESTS, "[]"))
        fixed = "".join(state.select("fix").values())
        names = [name for name in self.broken if state.select("pip")[name] == "2" and f"{name}==1" not in fixed]
        failed = [f"test_{name}" for name in (*names, *self.also_failing)]
        failed = [name for name in failed if not only or (name in only and not self.needs_the_rest)]
        failed = failed[:1] if self.stops_early else failed
        self.whole_runs += not only
        found = Classification(Outcome.FAIL, failed[0], failed[0]) if failed else Classification(Outcome.PASS)
        return Run(found, seconds=1 if only else 60, failed_tests=[(name, name) for name in failed])

    def diagnose(self):
        diagnosis = Diagnosis(*self.sides, Recipe("pytest"))
        investigate(diagnosis, lambda _: self, RunOptions(jobs=1))
        return diagnosis


def list_causes(diagnosis):
    assert diagnosis.summarize().fix_tested
    return sorted(key.name for cause in diagnosis.conclusion.causes for key in cause.keys)


def test_the_whole_suite_runs_three_times():
    suite = Suite("cf")
    diagnosis = suite.diagnose()
    assert (list_causes(diagnosis), suite.whole_runs) == (["c", "f"], 3)
    assert "whole suite ran 3 times" in " ".join(diagnosis.notes)


def test_a_cause_that_the_chosen_tests_miss_is_found_after_the_whole_run():
    suite = Suite("cf", stops_early=True)
    assert (list_causes(suite.diagnose()), suite.whole_runs) == (["c", "f"], 4)


def test_a_test_that_fails_only_with_the_rest_gets_the_whole_suite():
    diagnosis = Suite("c", needs_the_rest=True).diagnose()
    assert list_causes(diagnosis) == ["c"] and "whole suite" not in " ".join(diagnosis.notes)


def test_tests_that_fail_on_both_sides_are_named_to_be_left_out():
    diagnosis = Suite("c", also_failing=["x::y"]).diagnose()
    assert diagnosis.conclusion.verdict == "same"
    assert "only on the bad side: test_c. To find out why, give pytest: --deselect=test_x::y" in diagnosis.notes[0]


@pytest.mark.parametrize(
    ("only", "result"),
    [(["test_a.py::test_p[3]"], "1 passed"), (["test_a.py::test_p[gone]", "test_a.py::test_q"], "4 passed")],
)
def test_the_plugin_runs_the_named_tests_and_imports_no_other_file(tmp_path, only, result):
    tests = "import pytest\n@pytest.mark.parametrize('n', range(9))\ndef test_p(n): pass\ndef test_q(): pass\n"
    (tmp_path / "test_a.py").write_text(tests)
    (tmp_path / "test_b.py").write_text("raise ImportError")
    (tmp_path / "plugin.py").write_text(Path(pytest_plugin.__file__).read_text())
    variables = os.environ | {ONLY_TESTS.name: json.dumps(only), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "plugin"]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and result in done.stdout, done.stdout
