"""Tests in a cell, from the files that a fake engine returns."""

import json
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from envdoctor.check.data.build import build_check_data
from envdoctor.check.model import UserConfig
from envdoctor.check.verdict.decide import decide
from envdoctor.evidence.comparison import is_same_failure
from envdoctor.evidence.logs.suite_reports import Suite, read_junit, read_pytest_output
from envdoctor.evidence.model import Crash, OutputFile, StepResult
from envdoctor.report.formats.junit import format_junit
from envdoctor.results.failures import ErrorParts
from tests.support.fake_engine import FakeEngine

MATRIX = "junit: r.xml\nrun: '{{ n }}'\naxes: {n: [1, 2, 3, 4]}\n"
STATES = {"pass": "", "skip": "<skipped/>"}


def junit(code=None, **tests):
    """Return a step that wrote these tests. A state other than pass or skip is a failure's message."""
    cases = [
        f'<testcase classname="t" name="{name}">{STATES.get(state, f"<failure message={state!r}/>")}</testcase>'
        for name, state in tests.items()
    ]
    code = int(any(state not in STATES for state in tests.values())) if code is None else code
    return wrote(f"<testsuite>{''.join(cases)}</testsuite>".encode(), code)


def wrote(content, code=0):
    return StepResult(code, traced=True, files={"junit": [OutputFile("r.xml", content)]})


CHANGES = {
    "1": junit(a="pass", b="pass", c="pass", old="assert 0"),
    "2": junit(a="KeyError: colour", b="KeyError: colour", c="pass", old="assert 0"),
    "3": junit(a="KeyError: colour", b="KeyError: colour", c="assert 1 == 2", old="assert 0"),
    "4": junit(a="skip", b="skip", c="assert 1 == 3", old="assert 0"),
}


def test_each_failure_has_its_own_condition_and_a_fix_where_its_tests_really_pass(run, tmp_path):
    results = run(MATRIX, FakeEngine(CHANGES))
    found = [(finding.tests, finding.when, [fix.change for fix in finding.fixes]) for finding in results.findings]
    assert found == [
        (["t::old"], {}, []),
        (["t::a", "t::b"], {"n": ["2", "3"]}, [{"n": "1"}]),
        (["t::c"], {"n": ["3", "4"]}, [{"n": "2"}]),
    ]
    assert [finding.not_run for finding in results.findings] == [0, 1, 0]
    page = (tmp_path / "site/m/index.html").read_text()
    assert "2 failed, 2 skipped" in page and "fixes this, but leaves up to 1 other test failing" in page

    answer = decide(build_check_data(results), UserConfig({"n": "3"}, symptoms=[2], trace="error"))
    assert answer.matched and answer.finding.tests == ["t::c"]
    assert sum(sentence.startswith("Another failure") for sentence in answer.text) == 2


def test_expect_names_tests_and_its_entries_add_up(run, tmp_path):
    expect = """expect:
      - {outcome: fail, tests: old, note: always}
      - {when: {n: [1, 2, 3]}, outcome: fail, tests: ['t::a', 'b*'], note: colours}
    """
    results = run(MATRIX + expect, FakeEngine(CHANGES))
    assert [cell.expected for cell in results.cells] == [False, True, False, False]
    assert "t::a does not fail" in results.cells[0].caveats[0]
    assert [finding.note for finding in results.findings] == ["always", "colours", None]
    root = ElementTree.fromstring(format_junit([(results, tmp_path / "site/m")]))
    assert root.get("tests") == "20"
    failed = [case.get("name") for case in root.iterfind(".//testcase[@classname='m[n=3]'][failure]")]
    assert failed == ["t::c"]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (StepResult(0, traced=True), "wrote no JUnit file"),
        (wrote(b'<testsuite><testcase name="a"/><testc'), "is cut off"),
        (wrote(b""), "is cut off"),
        (wrote(b"<html/>"), "is not JUnit"),
        (wrote(b"<testsuite/>"), "lists no test"),
        (wrote(None), "at most 32 MiB"),
    ],
)
def test_a_bad_junit_file_is_never_a_pass(run, no_site, step, words):
    [cell] = run("junit: r.xml\nrun: x", FakeEngine({"x": step})).cells
    assert (cell.outcome, cell.tests) == ("error", None) and words in cell.summary


def test_a_failed_test_fails_the_cell_whatever_the_exit_code(run, no_site):
    [cell] = run("junit: r.xml\nrun: x", FakeEngine({"x": junit(0, a="assert 0")})).cells
    assert (cell.outcome, cell.summary) == ("fail", "t::a failed: assert 0")


def test_a_flaky_test_beside_a_steady_failure_gets_no_invented_condition(run, no_site):
    def outcome(cell, number):
        return junit(old="assert 0", coin="assert 0" if (number + int(cell)) % 4 == 1 else "pass")

    findings = run(MATRIX, FakeEngine(outcome)).findings
    assert [(finding.tests, finding.when) for finding in findings] == [(["t::old"], {}), (["t::coin"], {})]


def test_a_crash_names_the_test_and_keeps_the_earlier_failure(run, no_site):
    events = [["begin", "", ""], ["failed", "t.py::a", "assert 0"], ["start", "t.py::b", ""]]
    record = OutputFile("events", "\n".join(map(json.dumps, events)).encode() + b'\n["pas')
    step = StepResult(139, traced=True, deaths=[Crash("SIGSEGV", "python")], files={"pytest": [record]})
    results = run("run: pytest", FakeEngine({"pytest": step}))
    assert [(one.outcome, one.tests) for one in results.findings] == [("crash", ["t.py::b"]), ("fail", ["t.py::a"])]
    assert not results.cells[0].tests.complete


def test_junit_from_other_tools_keeps_repeated_names_and_any_encoding():
    suite = Suite()
    text = """<?xml version="1.0" encoding="UTF-16"?><testsuites><testsuite><testsuite>
      <testcase classname="a.B" name="é"/><testcase classname="a.B" name="é">
      <error type="java.io.IOException" message="disk full"/></testcase></testsuite></testsuite></testsuites>"""
    read_junit(text.encode("utf-16"), suite)
    assert suite.states == {"a.B::é": "passed", "a.B::é (2)": "failed"}
    assert suite.reasons["a.B::é (2)"] == "java.io.IOException: disk full"


def test_printed_counts_are_used_only_if_they_agree_with_the_named_failures():
    output = "___ T.test_a ___\nE   KeyError: 'x'\n=== short ===\nFAILED t.py::T::test_a - Key...\n"
    tests = read_pytest_output(output + "1 failed, 3 passed, 1 xfailed, 2 warnings in 0.12s").summarize()
    assert (tests.passed, tests.failed, tests.skipped) == (3, 1, 1)
    assert tests.failures[0].summary == "t.py::T::test_a failed: KeyError: 'x'"
    assert read_pytest_output(output + "2 failed in 0.12s") is None
    assert read_pytest_output("1 passed in 0.1s\n2 passed in 0.1s") is None


@pytest.mark.slow
def test_the_page_of_5000_tests_in_100_cells_stays_small(run, tmp_path):
    def outcome(cell, _):
        return junit(**{f"test_{n}": "assert 0" if n % 100 == int(cell) else "pass" for n in range(5000)})

    results = run(f"junit: r.xml\nrepeat: 1\nrun: '{{{{ n }}}}'\naxes: {{n: {list(range(100))}}}", FakeEngine(outcome))
    assert {(cell.tests.passed, cell.tests.failed) for cell in results.cells} == {(4950, 50)}
    assert (tmp_path / "site/m/index.html").stat().st_size < 2_000_000


def recorded(name, message):
    """Return a step in which pytest printed only a count."""
    events = [["begin", "", ""], ["failed", name, message], ["finished", "", ""]]
    record = OutputFile("record", "\n".join(map(json.dumps, events)).encode())
    return StepResult(1, output="Results (0.1s):\n  1 failed\n", traced=True, files={"pytest": [record]})


def test_a_failure_is_named_by_the_recorded_test_if_pytest_prints_only_a_count(run):
    steps = {"pytest 1": recorded("t.py::a", "KeyError: colour"), "pytest 2": recorded("t.py::b", "OSError: full")}
    first, second = run("run: 'pytest {{ n }}'\naxes: {n: [1, 2]}\n", FakeEngine(steps)).cells
    assert (first.summary, second.summary) == ("t.py::a failed: KeyError: colour", "t.py::b failed: OSError: full")
    assert not is_same_failure(first, second)
    stored = replace(first, summary="1 failed", signature="count", error=ErrorParts(message="1 failed"))
    assert is_same_failure(stored, first) and not is_same_failure(stored, second)
