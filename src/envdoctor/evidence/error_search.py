"""The line of a log that says what went wrong. It is seldom the last one."""

import re
from collections.abc import Sequence

from envdoctor.evidence.lines import as_summary, split_lines
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.sanitizers import sanitizer_report, undefined_behaviour
from envdoctor.evidence.signatures import normalize_message
from envdoctor.evidence.toolchain import compiler_error, resolver_conflict
from envdoctor.evidence.tracebacks import tracebacks

# A complaint further than this from the end was survived.
_RECENT_LINES = 40

_COMPLAINT = re.compile(
    r"(?i:\b(?:error|fatal|fail(?:s|ed|ure)?|panic(?:ked)?|cannot|can't|could not|couldn't|unable to|not found"
    r"|no such|denied|invalid|undefined|unsupported|mismatch|wrong)\b)|[a-z](?:Error|Exception)\b|^E: "
)
# What wrappers add after the real message, stack lines, warnings and routine logging.
_NOISE = re.compile(
    r"g?make(?:\[\d+\])?: (?:\*\*\* (?:\[|Deleting|Waiting)|Leaving|Entering|Target .* not remade)|ninja: build stopped"
    r"|\S+:\d+: recipe for target|collect2: |compilation terminated|npm (?:ERR!|error)|Node\.js v\d|exit status \d+$"
    r"|Traceback \(most|\s+at \S|\s*throw |\s*\.\.\. \d+ more|\++ |\W*$|(?i:\W*(?:warning|note|hint|help)\b)"
    r"|\S+ warning: |[IW]\d{4} [\d:.]+ |\d{4}-[-\d :.]+ [IW] |[-\d :.,\[\]]*(?:INFO|DEBUG|WARN(?:ING)?)\b"
)
_PYTHON_WARNING = re.compile(r"\S+:\d+: \w*Warning: ")
_PYTEST_FAILURE = re.compile(r"FAILED (\S+::\S+)")


def first_error(log: str) -> str:
    """One line: the compiler's or linker's first error, else the most telling line."""
    lines = split_lines(log)
    clue = find_build_error(lines)
    return as_summary(clue.text if clue else last_message(lines))


def find_build_error(lines: Sequence[str]) -> ErrorMatch | None:
    return compiler_error(lines) or resolver_conflict(lines) or find_run_error(_unquoted(lines))


def find_run_error(*streams: Sequence[str]) -> ErrorMatch | None:
    """The most specific kind of report, from the first stream that has one."""
    readers = (sanitizer_report, _failed_test, _exception, _plain_clue)
    return next((clue for read in readers for lines in streams if (clue := read(lines))), None)


def last_message(lines: Sequence[str]) -> str:
    return next(iter(_recent(lines)[-1:]), "")


def _plain_clue(lines: Sequence[str]) -> ErrorMatch | None:
    return compiler_error(lines) or undefined_behaviour(lines) or resolver_conflict(lines) or _complaint(lines)


def _exception(lines: Sequence[str]) -> ErrorMatch | None:
    raised = list(tracebacks(lines))
    if own := [traceback for traceback in raised if not traceback.relayed]:
        return own[-1].clue()
    return (_plain_clue(lines[: raised[0].start]) or raised[-1].clue()) if raised else None


def _failed_test(lines: Sequence[str]) -> ErrorMatch | None:
    """pytest cuts its summary to the terminal's width, so the reason is read from the report above it."""
    failed = next(filter(None, map(_PYTEST_FAILURE.match, lines)), None)
    if not failed:
        return None
    reason = next((line[1:].strip() for line in lines if line.startswith("E  ")), "")
    if not reason or reason.startswith(("assert", "AssertionError")):
        return ErrorMatch(f"{failed[1]} failed: {reason}".removesuffix(": "), ("test", failed[1]))
    return ErrorMatch(f"{failed[1]} failed: {reason}", ("test", normalize_message(reason)))


def _complaint(lines: Sequence[str]) -> ErrorMatch | None:
    """Of the last run of complaints, the first: those after it report its consequences."""
    recent = _recent(lines)
    found = None
    for index in reversed(range(len(recent))):
        if _COMPLAINT.search(recent[index]):
            found = index
        elif found is not None:
            break
    if found is None:
        return None
    # "panicked at main.rs:2:5:" has its reason on the next line.
    text = " ".join(recent[found : found + (2 if recent[found].endswith(":") else 1)])
    return ErrorMatch(text, (normalize_message(text),))


def _recent(lines: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for index in reversed(range(len(lines))):
        line = lines[index]
        warned = _PYTHON_WARNING.match(line) or (line[0] == " " and index and _PYTHON_WARNING.match(lines[index - 1]))
        if not warned and not _NOISE.match(line):
            kept.append(line.strip())
        if len(kept) == _RECENT_LINES:
            break
    return kept[::-1]


def _unquoted(lines: Sequence[str]) -> Sequence[str]:
    """Installers indent the output of a build that they ran, which would hide its traceback."""
    margin = next((line[: line.index("T")] for line in lines if line.lstrip().startswith("Traceback (most")), "")
    return [line.removeprefix(margin) for line in lines] if margin else lines
