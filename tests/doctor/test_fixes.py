"""The command that undoes a cause, and the sentence about its releases."""

import json

import msgspec
import pytest

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.fix import Way, write_fix
from envdoctor.doctor.lock_files import LockFile
from envdoctor.doctor.model import Side
from envdoctor.doctor.omissions import find_named
from envdoctor.errors import Uninstallable
from envdoctor.evidence.model import Classification
from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import describe_cause, describe_releases
from envdoctor.results.model import CulpritChange, ProvedCause
from envdoctor.search.causes.model import Cause, Conclusion, Culprit
from envdoctor.state import PYTHON, Difference, Key, State

FAILURE = Classification(Outcome.FAIL)


def fix(change, *companions):
    undo = {difference.key: difference.good for difference in (change.difference, *companions)}
    cause = Cause([change], list(undo)[1:], undo, State({}), FAILURE, fails_alike=True)
    return write_fix([cause], Way(), Side("a", "listing"), Side("b", "listing")).text


def test_a_package_that_needs_the_good_python_takes_python_back_and_pins_no_companion():
    numpy = Culprit(Difference("pip", "numpy", "1.19.5", "2.1.3"), "1.23.5", "1.24.0")
    text = fix(numpy, Difference(*PYTHON, "3.9", "3.12"), Difference("pip", "scipy", "1.6.0", "1.14.0"))
    assert text == "Use Python 3.9; then pip install 'numpy<1.24.0'"


@pytest.mark.parametrize(
    ("kind", "command"),
    [("conda", "conda remove --force a"), ("apt", "sudo dpkg --remove a"), ("pip", "pip uninstall -y a")],
)
def test_a_removal_takes_nothing_else_along(kind, command):
    assert fix(Culprit(Difference(kind, "a", None, "1")), Difference(kind, "b", None, "1")) == command


@pytest.mark.parametrize(("size", "command"), [("8M", "ulimit -s 8192"), ("unlimited", "ulimit -s unlimited")])
def test_a_stack_size_is_fixed_by_a_command(size, command):
    assert fix(Culprit(Difference("machine", "stack", size, "1M"))) == command


def test_a_downgrade_does_not_call_the_oldest_good_release_the_last():
    text = describe_releases(CulpritChange("pip", "lib", "2.7", "1.9", "2.0", "1.10"))
    assert text == "2.0 works; 1.10, the release before, fails."


@pytest.mark.parametrize(
    ("untested", "yanked", "sentence"),
    [
        ([], [], "It broke in 1.3; 1.0, the release before, works."),
        (["1.1"], ["1.2"], "1.0 works and 1.3 fails; not tested: 2 releases between them."),
        ([], ["1.2"], "1.0 works and 1.3 fails; not tested: 1 yanked release between them."),
    ],
)
def test_a_stored_cause_says_which_releases_were_not_tested(untested, yanked, sentence):
    change = Culprit(Difference("pip", "lib", "1.0", "1.4"), "1.0", "1.3", untested, yanked)
    cause = Cause(
        [change], [], {change.difference.key: "1.0"}, State({}), Classification(Outcome.FAIL), fails_alike=True
    )
    diagnosis = Diagnosis(Side("a", "listing"), Side("b", "listing"), Recipe("true"), Conclusion("found"))
    stored = msgspec.json.encode(diagnosis.export_cause(cause))
    assert describe_cause(msgspec.json.decode(stored, type=ProvedCause)) == f"lib 1.0 → 1.4. {sentence}"


def test_only_the_error_says_which_package_cannot_be_installed():
    error = Uninstallable("myproj does not build: no such file", "Downloaded packaging\n + packaging==21.3\n")
    assert find_named(error, [Key("pip", "packaging")]) is None


@pytest.mark.parametrize(
    ("names", "commands"),
    [
        (["public"], ["pipenv install --index pypi"]),
        (["private"], ["pipenv install --index own --dev", "pipenv install --index own"]),
        (["public", "private"], []),
        (["acme-core"], ["pipenv install --index own"]),
    ],
)
def test_pipenv_is_told_the_index_of_a_package(tmp_path, names, commands):
    sources = [{"name": name, "url": f"https://{name}.example/simple"} for name in ("pypi", "own")]
    lock = {
        "_meta": {"pipfile-spec": 6, "sources": sources},
        "default": {"public": {"version": "==1"}, "acme.core": {"version": "==1", "index": "own"}},
        "develop": {"private": {"version": "==1", "index": "own"}},
    }
    (tmp_path / "Pipfile.lock").write_text(json.dumps(lock))
    (tmp_path / "pipenv").touch(0o755)
    tool = LockFile(tmp_path / "Pipfile.lock").describe_tool("venv", {"PATH": str(tmp_path)}, names)
    assert tool.sync and [change.pip.install for change in tool.changes] == commands
