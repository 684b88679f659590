"""Whole diagnoses on a fake engine, whose workspaces only remember what they were asked to install."""

import re

import pytest

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side
from envdoctor.doctor.output.report import format_issue
from envdoctor.doctor.output.wording import describe_causes, list_notes
from envdoctor.doctor.rebuilt import PythonTrials
from envdoctor.doctor.run import investigate
from envdoctor.engines.common import AttemptResult, Resolvers
from envdoctor.errors import Uninstallable
from envdoctor.evidence.model import Classification, StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.runner.options import RunOptions
from envdoctor.search.oracle import Run
from envdoctor.trials.environments import WorkspacePool


class Workspaces:
    """`behave` gets the installed versions as numbers, and gives an error's text or None. Version 0 is on no index.

    A range installs its last version, or else `resolved`.
    """

    is_reusable = True

    def __init__(self, behave, seconds, resolved):
        self.behave, self.seconds, self.resolved, self.versions = behave, seconds, resolved, {}

    def open_workspace(self, recipe, progress):
        return Workspaces(self.behave, self.seconds, self.resolved)

    def install(self, command):
        for name in " ".join(re.findall(r"uninstall (.*)", command.script)).split():
            self.versions.pop(name, None)
        if missing := re.search(r"\w+==0\b", command.script):
            raise Uninstallable(f"there is no {missing[0]}")
        self.versions |= {name: int(version) for name, version in re.findall(r"(\w+)==(\d+)", command.script)}
        for name, limit in re.findall(r"(\w+)<(\d+)", command.script):
            self.versions[name] = self.resolved or int(limit) - 1
        return StepResult(0)

    def attempt(self, recipe, steps):
        error = self.behave(self.versions)
        repro = StepResult(1 if error else 0, self.seconds, error or "", error or "", traced=True)
        return AttemptResult([repro if "trace" in step else StepResult(0) for step in steps], [])

    def close(self):
        pass


@pytest.fixture
def diagnose(tmp_path, monkeypatch):
    for version in range(1, 10):
        (tmp_path / f"lib-{version}.tar.gz").touch()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("ENVDOCTOR_CACHE", str(tmp_path / "cache"))

    def diagnose(good, bad, behave, seconds=0, real=(), resolved=None):
        options = RunOptions(jobs=1)
        diagnosis = Diagnosis(Side("a", "listing", "3.12", good), Side("b", "listing", "3.12", bad), Recipe("repro"))

        def open_trials(setup):
            setup.real.update(real)
            pool = WorkspacePool(Workspaces(behave, seconds, resolved), {}, 1, print)
            mixer = Mixer(diagnosis.good, diagnosis.bad, diagnosis.recipe, {})
            return PythonTrials(mixer, pool, Resolvers.create(options.settings))

        investigate(diagnosis, open_trials, options)
        return diagnosis

    return diagnose


def by_release(picture):
    """One character for each release of lib from 1 on: a dot passes, and a letter is an error."""
    return lambda versions: {".": None, "o": "another problem", "x": "the problem"}[picture[versions["lib"] - 1]]


@pytest.mark.parametrize(
    ("picture", "sentence", "fix"),
    [
        ("....xxxx", "It broke in 5; 4, the release before, works.", "lib<5"),
        ("...x...x", "It broke in 8; 7, the release before, works.", "lib<8"),
        (
            "..ooooxx",
            "It broke in 3 with another error; 2, the release before, works. "
            "The error changes to this one between 6 and 7.",
            "lib<3",
        ),
    ],
)
def test_what_is_said_about_releases(diagnose, picture, sentence, fix):
    diagnosis = diagnose({"lib": "1", "other": "1"}, {"lib": "8", "other": "2"}, by_release(picture))
    [cause] = describe_causes(diagnosis)
    assert (cause.changes, cause.details) == ([("lib 1 → 8", sentence)], [])
    assert (diagnosis.summarize().fix, diagnosis.summarize().fix_tested) == (f"uv pip install '{fix}'", True)


def test_a_fix_that_does_not_work_gives_way_to_one_that_does(diagnose):
    diagnosis = diagnose({"lib": "1"}, {"lib": "8"}, by_release("....xxxx"), resolved=7)
    assert (diagnosis.summarize().fix, diagnosis.summarize().fix_tested) == ("uv pip install lib==4", True)


def test_a_second_cause_behind_the_nearest_release_is_found_and_one_change_fixes_both(diagnose):
    def behave(versions):
        together = "another problem" if versions["lib"] >= 3 and versions["other"] >= 5 else None
        return "the problem" if versions["lib"] >= 5 else together

    summary = diagnose({"lib": "1", "other": "1"}, {"lib": "8", "other": "5"}, behave).summarize()
    releases = [{change.name: change.first_bad for change in cause.changes} for cause in summary.causes]
    assert releases == [{"lib": "5"}, {"lib": "3", "other": None}]
    assert (summary.fix, summary.fix_tested) == ("uv pip install 'lib<3'", True)


def test_a_dear_repro_says_on_how_few_runs_its_cause_rests(diagnose):
    [cause] = describe_causes(diagnose({"lib": "1"}, {"lib": "2"}, by_release(".x"), seconds=600))
    assert cause.details == ["This rests on only 4 runs, too few to rule out chance. --repeat runs more."]


def test_a_package_that_cannot_be_installed_is_replaced_and_makes_no_side_look_alike(diagnose):
    diagnosis = diagnose({"lib": "1"}, {"lib": "0"}, by_release("."))
    assert diagnosis.conclusion.verdict == "unreproducible"
    assert list_notes(diagnosis)[0] == "lib 0 cannot be installed, so 1 is used instead: there is no lib==0"


def test_real_environments_that_behave_alike_need_no_install(diagnose):
    real = dict.fromkeys(["good", "bad"], lambda: Run(Classification(Outcome.PASS)))
    diagnosis = diagnose({"lib": "1"}, {"lib": "2"}, None, real=real)
    assert (diagnosis.conclusion.verdict, diagnosis.runs, diagnosis.described) == ("same", 17, None)


def test_the_issue_has_the_error_although_a_long_table_follows_it(diagnose):
    output = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nValueError: the problem\n'
    output += "".join(f"module_{number}.py    10    2    80%\n" for number in range(50))
    diagnosis = diagnose({"lib": "1"}, {"lib": "2"}, lambda versions: output if versions["lib"] == 2 else None)
    error, _, end = format_issue(diagnosis).partition("The end of the output:")
    assert "ValueError: the problem" in error
    assert "module_49.py" in end
