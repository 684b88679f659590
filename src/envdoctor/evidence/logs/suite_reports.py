"""Read which tests passed, from JUnit XML, from the pytest plugin's record, or from what pytest printed."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from xml.etree import ElementTree

from msgspec import Struct

from envdoctor.evidence.logs.tracebacks import PACKAGES_FOLDER, parse_tracebacks
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import format_summary, make_signature, normalize_message, split_lines
from envdoctor.outcome import Outcome
from envdoctor.results.failures import FAILED, PASSED, SKIPPED, ErrorParts, FailedTest, SuiteResult
from envdoctor.util.text import one_line

_MAX_NAME = 500
_ASSERTION = re.compile(r"(?i)assert|expect|comparisonfailure|^Failed: |^\[XPASS")
_ERROR_TYPE = re.compile(r"[A-Za-z_][\w.$]*(?:Error|Exception|Warning)\b|[A-Za-z_][\w.]*[a-z]: ")
_FIXTURE_ERROR = re.compile(r'^failed on (?:setup|teardown) with "|"$')
_PRINTED_COUNTS = re.compile(r"(?:=+ )?(\d+ [a-z]+(?:, \d+ [a-z ]+)*) in \d+\.\d+(?:s| seconds)\b")
# A line of the short summary. The name is that of a test, or of a file that could not be collected.
_SUMMARY = re.compile(
    r"(?P<kind>FAILED|ERROR|SUBFAILED)(?:(?<=SUBFAILED).*?[])])? "
    r"(?P<name>(?:[^\s(]\S*?|[^\s(][^:\])]*?\.py)::[^[]+?(?:\[(?:.*?\](?= - |$)|.*))?|\S+\.py)(?: - |$)"
)
_BANNER = re.compile(r"=+ (.*?) =+$")
_HEADING = re.compile(r"_+ ([^_ ].*?|_+[^_ ].*?) _+$|\w+ while loading conftest ")
_CAPTURED = re.compile(r"-+ Captured ")
_PLACE = re.compile(r"/.*:\d+: ")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(?::|$)")
_GROUP = "+ Exception Group Traceback"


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
    is_assertion = _ASSERTION.search(reason.partition(": ")[0] + ": ") or not _ERROR_TYPE.match(reason)
    identity = describe_failed_test(name.partition("[")[0], "" if is_assertion else reason).identity
    error = describe_failed_test(name, reason)
    return FailedTest(
        name, format_summary(error.text), make_signature(Outcome.FAIL, *identity), error=error.store_parts()
    )


def _read_message(text: str) -> str:
    """Return the line of a failure's report or message that names the error."""
    lines = split_lines(text)
    # A message may quote a traceback, which is not the test's own.
    is_report = text.startswith(_GROUP) or any(line.startswith("E  ") for line in lines)
    return (is_report and _find_reason(lines)) or next(iter(lines), "").strip()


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
        return _read_message(problem.text or "")
    if is_pytest and _GROUP in (problem.text or ""):
        return _find_reason(split_lines(problem.text or ""))
    if is_pytest:
        return _read_message(_FIXTURE_ERROR.sub("", message) if message.startswith("failed on") else message)
    reason = _read_message(message)
    return f"{kind}: {reason}" if _ERROR_TYPE.match(kind) and not reason.startswith(kind) else reason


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
            suite.add(name, kind, _read_message(message))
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
    failures = _list_failures(lines)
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


class _PrintedFailure(Struct, frozen=True):
    """A line of the short summary. `kind` is its first word, and `reason` is empty if it is not known."""

    kind: str
    name: str
    reason: str


def find_pytest_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first test that failed or, if none did, the first error in a fixture or while collecting."""
    failures = _list_failures(lines)
    # Another program may print a heading like pytest's, but not its banner as well.
    is_pytest = any(re.match(r"=+ (?:FAILURES|ERRORS) =|\w+ while loading conftest ", line) for line in lines)
    reports = _split_reports(lines if is_pytest else [])
    for is_error in (False, True):
        for failure in failures:
            if (failure.kind == "ERROR") == is_error and "::" in failure.name:
                return describe_failed_test(failure.name, failure.reason)
        if reports[is_error] and (reason := _find_reason(reports[is_error][0][1])):
            return ErrorMatch(PACKAGES_FOLDER.sub("", reason), ("test", normalize_message(reason)))
    return None


def describe_failed_test(test: str, reason: str) -> ErrorMatch:
    """Return the error of a test. The text of an assertion holds values that vary, so the test identifies it."""
    is_assertion = not reason or reason.startswith(("assert", "AssertionError"))
    message = reason if is_assertion else PACKAGES_FOLDER.sub("", reason)
    identity = ("test", test if is_assertion else normalize_message(reason))
    return ErrorMatch(
        f"{test} failed: {message}".removesuffix(": "), identity, parts=ErrorParts(message=message, test=test)
    )


def _list_failures(lines: Sequence[str]) -> list[_PrintedFailure]:
    """Return the failures that the short summary names.

    pytest cuts those lines to the terminal's width, so the reasons come from its reports, which are in the same order.
    """
    named = list(filter(None, map(_SUMMARY.match, lines)))
    failures = []
    for is_error, reports in _split_reports(lines).items() if named else ():
        matches = [match for match in named if (match["kind"] == "ERROR") == is_error]
        known = reports if len(matches) == len(reports) else reports[:1]
        for index, match in enumerate(matches):
            title, report = known[index] if index < len(known) else ("", [])
            # Parameters may hold any text, and only the title shows where they end.
            name = match["name"].partition("[")[0] + "".join(title.partition("[")[1:])
            is_whole = name.startswith(match["name"]) and name in match.string
            failures.append(_PrintedFailure(match["kind"], name if is_whole else match["name"], _find_reason(report)))
    return failures


def _split_reports(lines: Sequence[str]) -> dict[bool, list[tuple[str, list[str]]]]:
    """Return the title and the lines of each report, by whether it is about an error outside a test."""
    reports: dict[bool, list[tuple[str, list[str]]]] = {False: [], True: []}
    section = "FAILURES"
    current: list[str] = []
    for previous, line in pairwise(["", *lines]):
        if banner := _BANNER.match(line):
            section, current = banner[1], []
        elif heading := _HEADING.match(line):
            title, current = heading[1] or "ERROR ", []
            if section in ("FAILURES", "ERRORS") or not heading[1]:
                reports[title.startswith("ERROR ")].append((title, current))
        elif "= FAILURES =" in previous and line.lstrip().startswith(("E  ", _GROUP)):
            # With --tb=line there are no headings, and a report ends with its place.
            current = [line]
            reports[False].append(("", current))
        elif _CAPTURED.match(line) or (reports[False] and reports[False][-1][0] == "" and _PLACE.match(line)):
            current = []
        else:
            current.append(line)
    return reports


def _find_reason(report: Sequence[str]) -> str:
    """Return the exception that ended a test, from the lines that its report marks with an E, or from a traceback."""
    report = report[max((index for index, line in enumerate(report) if line.startswith(_CHAINED)), default=0) :]
    marked = [line[1:].strip() for line in report if line.startswith("E  ")]
    if not marked:
        return _find_reason_in_group(report) or _find_native_reason(report)
    if marked[0].startswith('File "'):
        # A syntax error shows its place first.
        marked = [line for line in marked if _EXCEPTION.match(line)][-1:] or marked
    return " ".join(marked[:2]) if marked[0].endswith(":") and _EXCEPTION.fullmatch(marked[0]) else marked[0]


def _find_reason_in_group(report: Sequence[str]) -> str:
    """Return the first exception in an exception group. The group's own message is the same for many bugs."""
    start = next((index for index, line in enumerate(report) if line.lstrip().startswith(_GROUP)), len(report))
    raised = []
    is_next = True
    for line in report[start + 1 :]:
        margin, _, text = line.partition("| ")
        if margin.lstrip().startswith("+-") and not margin.lstrip().startswith("+-+"):
            break
        if margin.strip() or text.startswith(("Traceback ", "Exception Group Traceback ", *_CHAINED)):
            is_next = True
        elif is_next and _EXCEPTION.match(text):
            raised.append(text)
            is_next = False
    return f"{raised[-1]} [in {raised[0].partition(':')[0]}]" if len(raised) > 1 else "".join(raised)


def _find_native_reason(report: Sequence[str]) -> str:
    """Return the last exception. With --tb=native, no line is marked."""
    tracebacks = list(parse_tracebacks(report))
    return f"{tracebacks[-1].kind}: {tracebacks[-1].message}".removesuffix(": ") if tracebacks else ""
