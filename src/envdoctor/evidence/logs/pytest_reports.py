"""Read the failures that pytest printed."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from envdoctor.evidence.logs.tracebacks import PACKAGES_FOLDER, parse_tracebacks
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import normalize_message
from envdoctor.results.failures import ErrorParts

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
GROUP = "+ Exception Group Traceback"


class PrintedFailure(Struct, frozen=True):
    """A line of the short summary. `kind` is its first word, and `reason` is empty if it is not known."""

    kind: str
    name: str
    reason: str


def find_pytest_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first test that failed or, if none did, the first error in a fixture or while collecting."""
    failures = list_failures(lines)
    # Another program may print a heading like pytest's, but not its banner as well.
    is_pytest = any(re.match(r"=+ (?:FAILURES|ERRORS) =|\w+ while loading conftest ", line) for line in lines)
    reports = _split_reports(lines if is_pytest else [])
    for is_error in (False, True):
        for failure in failures:
            if (failure.kind == "ERROR") == is_error and "::" in failure.name:
                return describe_failed_test(failure.name, failure.reason)
        if reports[is_error] and (reason := find_reason(reports[is_error][0][1])):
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


def list_failures(lines: Sequence[str]) -> list[PrintedFailure]:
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
            failures.append(PrintedFailure(match["kind"], name if is_whole else match["name"], find_reason(report)))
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
        elif "= FAILURES =" in previous and line.lstrip().startswith(("E  ", GROUP)):
            # With --tb=line there are no headings, and a report ends with its place.
            current = [line]
            reports[False].append(("", current))
        elif _CAPTURED.match(line) or (reports[False] and reports[False][-1][0] == "" and _PLACE.match(line)):
            current = []
        else:
            current.append(line)
    return reports


def find_reason(report: Sequence[str]) -> str:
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
    start = next((index for index, line in enumerate(report) if line.lstrip().startswith(GROUP)), len(report))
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
