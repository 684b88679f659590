"""The plugin's record, a JUnit file and the printed report of one real run say the same."""

import shutil
import subprocess
import sys

import pytest

from envdoctor.evidence.classify import classify_output
from envdoctor.evidence.logs.suite_reports import Suite, read_junit, read_pytest_output, read_pytest_record
from envdoctor.evidence.model import StepResult
from envdoctor.supervisor import pytest_plugin

SUITE = """
import pytest, unittest
def test_group(): raise ExceptionGroup("all", [ExceptionGroup("some", [KeyError("lamp")]), OSError("second")])
def test_next(): raise OSError("next")
def test_caught():
    try: test_group()
    except Exception as error: raise ValueError("after") from error
@pytest.mark.parametrize("text", ["a b", "a c", "a] - b"])
def test_p(text): assert not text
def test_sub(subtests):
    with subtests.test("a message", n=1): raise KeyError("sub")
class Case(unittest.TestCase):
    def test_sub(self):
        with self.subTest(n=1): self.assertEqual(1, 0)
def test_passes(): pass
"""
REASONS = {
    "test_group": "KeyError: 'lamp' [in ExceptionGroup]",
    "test_next": "OSError: next",
    "test_caught": "ValueError: after",
    **{f"test_p[{text}]": f"AssertionError: assert not '{text}'" for text in ("a b", "a c", "a] - b")},
    "test_sub": "KeyError: 'sub'",
    "Case::test_sub": "AssertionError: 1 != 0",
}


def classify(output):
    return classify_output(StepResult(1, output=output))


@pytest.mark.integration
def test_each_test_has_its_own_name_and_error(tmp_path):
    (tmp_path / "test_a.py").write_text(SUITE)
    (tmp_path / "events").touch()
    shutil.copy(pytest_plugin.__file__, tmp_path / "conftest.py")
    command = [sys.executable, "-m", "pytest", "-q", "--junitxml=r.xml"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False).stdout
    junit = Suite()
    read_junit((tmp_path / "r.xml").read_bytes(), junit)
    for suite in (junit, read_pytest_record((tmp_path / "events").read_bytes()), read_pytest_output(output)):
        assert suite.reasons == {f"test_a.py::{name}": reason for name, reason in REASONS.items()}
        assert (suite.summarize().passed, suite.summarize().failed) == (1, 8)
    found = classify(output)
    assert found.summary == "test_a.py::test_group failed: KeyError: 'lamp' [in ExceptionGroup]"
    assert found.signature == junit.summarize().failures[0].signature


def test_parameters_with_spaces_are_different_tests():
    one, other = (classify(f"FAILED my tests/t.py::test_p[a {last}] - assert 0") for last in "bc")
    assert one.summary == "my tests/t.py::test_p[a b] failed"
    assert one.signature != other.signature


def test_a_test_without_a_reason_does_not_take_the_next_ones():
    reports = "== FAILURES ==\n__ test_a __\n[XPASS(strict)]\n__ test_b __\nE   KeyError: 1\n== short test summary ==\n"
    assert classify(reports + "FAILED t.py::test_a\nFAILED t.py::test_b").summary == "t.py::test_a failed"


@pytest.mark.parametrize("filler", ["::", "a.py", "] ", "[", " - ", "_ ", "= "])
@pytest.mark.parametrize("start", ["FAILED a", "SUBFAILED[", "_ ", "= "])
def test_a_long_odd_line_is_read_quickly(start, filler):
    assert classify(f"{start}{filler * 1000}x\n" * 5).outcome == "fail"


def test_a_failing_todo_test_of_node_is_skipped():
    # As Node 20 and 24 write it, when they exit with 0. pytest writes both elements for an error in a teardown.
    report = b"""<testsuites>
      <testcase name="a" failure="x"><skipped type="todo" message="true"/><failure type="testCodeFailure"/></testcase>
      <testcase name="b"><skipped type="pytest.skip"/><error message="failed on teardown"/></testcase></testsuites>"""
    suite = Suite()
    read_junit(report, suite)
    assert suite.states == {"a": "skipped", "b": "failed"}
