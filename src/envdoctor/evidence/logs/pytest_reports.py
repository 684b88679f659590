"""Find the error in pytest's report."""

import re
from collections.abc import Sequence
from itertools import takewhile

from envdoctor.evidence.logs.tracebacks import PACKAGES_FOLDER, parse_tracebacks
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import normalize_message
from envdoctor.results.failures import ErrorParts

FAILED_TEST = re.compile(r"FAILED (\S+::\S+)")
_BROKEN_TEST = re.compile(r"ERROR (\S+::\S+)")
_FAILURES = re.compile(r"=+ FAILURES =+$")
_ERRORS = re.compile(r"=+ ERRORS =+$|\w+ while loading conftest ")
_NEXT_SECTION = re.compile(r"_+ [^_ ].* _+$|-+ Captured |=+ .* =+$")
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(?::|$)")


def find_pytest_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first test that failed or, if none did, the first error in a fixture or while collecting."""
    for heading, summary in ((_FAILURES, FAILED_TEST), (_ERRORS, _BROKEN_TEST)):
        test = next((match[1] for match in map(summary.match, lines) if match), None)
        reason = _find_reason(lines, heading)
        if test:
            return describe_failed_test(test, reason)
        if reason:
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


def _find_reason(lines: Sequence[str], heading: re.Pattern[str]) -> str:
    """Return the exception that ended the first report under a heading.

    It is read from the "E" lines, since pytest cuts its summary to the terminal's width.
    """
    start = next((index for index, line in enumerate(lines) if heading.match(line)), len(lines))
    marked: list[str] = []
    for line in lines[start + 1 :]:
        if line.startswith("E  "):
            marked.append(line[1:].strip())
        elif line.startswith(_CHAINED):
            marked = []
        elif marked and _NEXT_SECTION.match(line):
            break
    if marked and marked[0].startswith('File "'):
        # A syntax error shows its place first.
        marked = [line for line in marked if _EXCEPTION.match(line)][-1:]
    if marked and marked[0].endswith(":") and _EXCEPTION.fullmatch(marked[0]):
        return " ".join(marked[:2])
    return marked[0] if marked else _find_native_reason(lines[start + 2 :])


def _find_native_reason(report: Sequence[str]) -> str:
    """Return the last exception before the next section. With --tb=native, there are no "E" lines."""
    tracebacks = list(parse_tracebacks(list(takewhile(lambda line: not _NEXT_SECTION.match(line), report))))
    return f"{tracebacks[-1].kind}: {tracebacks[-1].message}".removesuffix(": ") if tracebacks else ""
