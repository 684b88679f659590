"""Find the line of a log that says what went wrong. It is seldom the last one."""

import re
from collections.abc import Sequence

from envdoctor.evidence.lines import format_summary, split_lines
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.sanitizers import find_sanitizer_report, find_undefined_behaviour
from envdoctor.evidence.signatures import normalize_message
from envdoctor.evidence.toolchain import find_compiler_error, find_resolver_conflict
from envdoctor.evidence.tracebacks import parse_tracebacks

# If more messages than this follow an error, the program evidently recovered from it.
_RECENT_LINES = 40

_ERROR_WORDS = re.compile(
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


def summarize_build_log(log: str) -> str:
    """Return one line: the first error of the compiler or linker, or else the line that best explains the failure."""
    lines = split_lines(log)
    error = find_build_error(lines)
    return format_summary(error.text if error else find_last_message(lines))


def find_build_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the error that stopped a build or an install."""
    return find_compiler_error(lines) or find_resolver_conflict(lines) or find_run_error(_remove_indent(lines))


def find_run_error(*streams: Sequence[str]) -> ErrorMatch | None:
    """Return the most specific kind of error, from the first stream that has one."""
    for find in (find_sanitizer_report, _find_failed_test, _find_exception, _find_plain_error):
        for lines in streams:
            error = find(lines)
            if error:
                return error
    return None


def find_last_message(lines: Sequence[str]) -> str:
    """Return the last line that is not a warning or other noise, or "" if there is none."""
    messages = _get_recent_messages(lines)
    return messages[-1] if messages else ""


def _find_plain_error(lines: Sequence[str]) -> ErrorMatch | None:
    return (
        find_compiler_error(lines)
        or find_undefined_behaviour(lines)
        or find_resolver_conflict(lines)
        or _find_error_line(lines)
    )


def _find_exception(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last Python exception. If Python only reports that a child failed, prefer the child's error."""
    tracebacks = list(parse_tracebacks(lines))
    if not tracebacks:
        return None
    for traceback in reversed(tracebacks):
        if not traceback.is_subprocess_error:
            return traceback.to_error_match()
    return _find_plain_error(lines[: tracebacks[0].start]) or tracebacks[-1].to_error_match()


def _find_failed_test(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first test that pytest reports as failed."""
    for line in lines:
        failed = _PYTEST_FAILURE.match(line)
        if not failed:
            continue
        test = failed[1]
        reason = _find_pytest_reason(lines)
        if not reason or reason.startswith(("assert", "AssertionError")):
            return ErrorMatch(f"{test} failed: {reason}".removesuffix(": "), ("test", test))
        return ErrorMatch(f"{test} failed: {reason}", ("test", normalize_message(reason)))
    return None


def _find_pytest_reason(lines: Sequence[str]) -> str:
    """Return the first "E" line of pytest's report. Its summary is no use, being cut to the terminal's width."""
    for line in lines:
        if line.startswith("E  "):
            return line[1:].strip()
    return ""


def _find_error_line(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the first line of the last group of error lines. The lines after it only report its consequences."""
    messages = _get_recent_messages(lines)
    first = None
    for index in reversed(range(len(messages))):
        if _ERROR_WORDS.search(messages[index]):
            first = index
        elif first is not None:
            break
    if first is None:
        return None
    text = messages[first]
    if text.endswith(":"):
        # "panicked at main.rs:2:5:" has its reason on the next line.
        text = " ".join(messages[first : first + 2])
    return ErrorMatch(text, (normalize_message(text),))


def _get_recent_messages(lines: Sequence[str]) -> list[str]:
    """Return the last lines that are not warnings or other noise."""
    messages: list[str] = []
    for index in reversed(range(len(lines))):
        line = lines[index]
        if _PYTHON_WARNING.match(line) or _NOISE.match(line):
            continue
        # Python prints the source line, indented, below a warning.
        if line.startswith(" ") and index > 0 and _PYTHON_WARNING.match(lines[index - 1]):
            continue
        messages.append(line.strip())
        if len(messages) == _RECENT_LINES:
            break
    return messages[::-1]


def _remove_indent(lines: Sequence[str]) -> Sequence[str]:
    """Remove the indent that an installer adds to the output of a build, which would hide its traceback."""
    for line in lines:
        if line.lstrip().startswith("Traceback (most"):
            indent = line[: line.index("T")]
            return [other.removeprefix(indent) for other in lines]
    return lines
