"""Read which tests passed, from JUnit XML, from the pytest plugin's record, or from what pytest printed."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from xml.etree import ElementTree

from msgspec import Struct

from envdoctor.evidence.lines import format_summary, split_lines
from envdoctor.evidence.logs.pytest_reports import GROUP, describe_failed_test, find_reason, list_failures
from envdoctor.evidence.signatures import make_signature
from envdoctor.outcome import Outcome
from envdoctor.results.failures import FAILED, PASSED, SKIPPED, FailedTest, SuiteResult
from envdoctor.util.text import one_line

_MAX_NAME = 500
_ASSERTION = re.compile(r"(?i)assert|expect|comparisonfailure|^Failed: |^\[XPASS")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.$]*(?:Error|Exception|Warning)\b|[A-Za-z_][\w.]*[a-z]: ")
_FIXTURE_ERROR = re.compile(r'^failed on (?:setup|teardown) with "|"$')
_PRINTED_COUNTS = re.compile(r"(?:=+ )?(\d+ [a-z]+(?:, \d+ [a-z ]+)*) in \d+\.\d+(?:s| seconds)\b")


class Suite(Struct):
    """The tests that were read so far."""

    states: dict[str, str] = {}
    # The message of each failed test.
    reasons: dict[str, str] = {}
    # The tests that started and never ended.
    running: list[str] = []
    complete: bool = True
    # Set if only the failed tests are known by name.
    counts: dict[str, int] | None = None

    def add(self, name: str, state: str, reason: str = "") -> None:
        """Record a test. Of several reports about one test, the first failure counts, or else a pass."""
        name = one_line(name)[:_MAX_NAME] or "(no name)"
        if self.states.get(name) == FAILED or (name in self.states and state == SKIPPED):
            return
        self.states[name] = state
        if state == FAILED:
            self.reasons[name] = reason

    def summarize(self) -> SuiteResult:
        """Return the counts and the failures."""
        counts = Counter(self.counts or self.states.values())
        failures = [_describe_failure(name, reason) for name, reason in self.reasons.items()]
        return SuiteResult(counts[PASSED], counts[FAILED], counts[SKIPPED], failures, self.complete)


def _describe_failure(name: str, reason: str) -> FailedTest:
    """Tests that raise one error share a signature. So do all cases of one test whose assertion fails."""
    is_assertion = _ASSERTION.search(reason.partition(": ")[0] + ": ") or not _EXCEPTION.match(reason)
    identity = describe_failed_test(name.partition("[")[0], "" if is_assertion else reason).identity
    error = describe_failed_test(name, reason)
    return FailedTest(
        name, format_summary(error.text), make_signature(Outcome.FAIL, *identity), error=error.store_parts()
    )


def _find_reason(text: str) -> str:
    """Return the line of a failure's report or message that names the error."""
    lines = split_lines(text)
    # A message may quote a traceback, which is not the test's own.
    is_report = text.startswith(GROUP) or any(line.startswith("E  ") for line in lines)
    return (is_report and find_reason(lines)) or next(iter(lines), "").strip()


def read_junit(content: bytes, suite: Suite) -> None:
    """Add the tests of one JUnit XML file to the suite. Raise ValueError if it is not one."""
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"is cut off, or is not XML ({error})") from None
    if root.tag.rpartition("}")[2] not in ("testsuites", "testsuite"):
        raise ValueError("is not JUnit XML")
    is_pytest = any(element.get("name") == "pytest" for element in (root, *root))
    seen = Counter(suite.states.keys())
    for case in root.iterfind(".//{*}testcase"):
        group, name = case.get("classname", ""), case.get("name", "")
        if is_pytest:
            name = _restore_pytest_name(group, name)
        else:
            name = f"{group}::{name}" if group and group != name else name
            seen[name] += 1
            name += f" ({seen[name]})" if seen[name] > 1 else ""
        problems = [*case.iterfind("{*}failure"), *case.iterfind("{*}error")]
        # Node reports the error of a test that is marked as todo or skipped, and does not count it.
        if problems and not any(mark.get("type") in ("todo", "skipped") for mark in case.iterfind("{*}skipped")):
            suite.add(name, FAILED, _read_junit_reason(problems[0], is_pytest))
            suite.complete &= problems[0].get("message") != "collection failure"
        elif case.find("{*}skipped") is not None or case.get("status") in ("notrun", "disabled"):
            suite.add(name, SKIPPED)
        else:
            suite.add(name, PASSED)


def _read_junit_reason(problem: ElementTree.Element, is_pytest: bool) -> str:
    message, kind = problem.get("message", ""), problem.get("type", "")
    if not message or message == "collection failure":
        return _find_reason(problem.text or "")
    if is_pytest and GROUP in (problem.text or ""):
        return find_reason(split_lines(problem.text or ""))
    if is_pytest:
        return _find_reason(_FIXTURE_ERROR.sub("", message) if message.startswith("failed on") else message)
    reason = _find_reason(message)
    return f"{kind}: {reason}" if _EXCEPTION.match(kind) and not reason.startswith(kind) else reason


def _restore_pytest_name(group: str, name: str) -> str:
    """Turn "tests.test_a.TestB" and "test_c" back into "tests/test_a.py::TestB::test_c"."""
    if not group:
        return name.replace(".", "/") + ".py"
    parts, inner = group.split("."), [name]
    while len(parts) > 1 and parts[-1][:1].isupper():
        inner.insert(0, parts.pop())
    return "::".join(["/".join(parts) + ".py", *inner])


def read_pytest_record(content: bytes) -> Suite | None:
    """Return the tests that the plugin recorded, or None if it did not run."""
    suite = Suite()
    running: dict[str, None] = {}
    unfinished = 0
    for kind, name, message in _parse_events(content):
        if kind == "start":
            running[name] = None
        elif kind == "end":
            running.pop(name, None)
        elif kind in (PASSED, FAILED, SKIPPED):
            suite.add(name, kind, _find_reason(message))
        elif kind == "begin":
            unfinished += 1
        elif kind == "finished":
            unfinished -= 1
    suite.complete = not unfinished
    if unfinished:
        suite.running = [one_line(name)[:_MAX_NAME] for name in running]
    return suite if content else None


def _parse_events(content: bytes) -> Iterable[tuple[str, str, str]]:
    for line in content.splitlines():
        with suppress(ValueError, TypeError):  # a crash may cut the last line
            kind, name, message = json.loads(line)
            yield str(kind), str(name), str(message)


def read_pytest_output(output: str) -> Suite | None:
    """Return the counts and failures that one run of pytest printed, or None unless they agree with each other."""
    lines = split_lines(output)
    totals = [match[1] for match in map(_PRINTED_COUNTS.match, lines) if match]
    if len(totals) != 1:
        return None
    printed = Counter({word.removesuffix("s"): int(number) for number, word in re.findall(r"(\d+) (\w+)", totals[0])})
    suite = Suite(complete=not any(line.startswith("!!!") for line in lines))
    failures = list_failures(lines)
    for failure in failures:
        suite.add(failure.name, FAILED, failure.reason)
    # pytest counts a unittest test as passed, although one of its subtests failed.
    only_in_subtests = suite.reasons.keys() - {failure.name for failure in failures if failure.kind != "SUBFAILED"}
    suite.counts = {
        PASSED: max(printed["passed"] + printed["xpassed"] - len(only_in_subtests), 0),
        FAILED: len(suite.reasons),
        SKIPPED: printed["skipped"] + printed["xfailed"],
    }
    return suite if len(failures) == printed["failed"] + printed["error"] and any(suite.counts.values()) else None
