"""Find the line of a log that says what went wrong. It is seldom the last one."""

import re
from collections.abc import Callable, Sequence

from msgspec import structs

from envdoctor.evidence.logs.installers import (
    INSTALLER_REMARK,
    find_compiler_error,
    find_failed_build,
    find_pip_refusal,
    find_resolver_conflict,
)
from envdoctor.evidence.logs.runtimes import find_last_report, find_sanitizer_report, find_undefined_behaviour
from envdoctor.evidence.logs.suite_reports import describe_failed_test, find_pytest_error
from envdoctor.evidence.logs.tracebacks import Traceback, parse_tracebacks
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import format_summary, normalize_message, split_lines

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
_LOG_LEVEL = re.compile(r"\b(?:DEBUG|INFO|WARNING|ERROR)\b")
_ERROR_PREFIX = re.compile(r"(?i)(?:[\w./-]+: )?(?:fatal|error|critical)(?: error)?[:,]")
# What a wrapper or a test runner says about a traceback above.
_CONSEQUENCE = re.compile(
    r"(?i)\bexit(?:ed|ing| code| status)|non-zero|return ?code|subprocess|\bcommand\b|\babove\b|\bfailed\W*$"
    r"|^FAILED\b|failed (?:to build|building)|\b(?:unexpected|unhandled) (?:error|exception)|went wrong"
)
# These say what is wrong, where a wrapper says only that something failed.
_PROBLEM_WORDS = re.compile(
    r"(?i)\b(?:corrupt\w*|missing|damaged|truncated|bad|empty|too|must|invalid|unsupported|mismatch"
    r"|not found|no such)\b"
)
# What a program says on its way out, and its advice.
_FAREWELL = re.compile(
    r"(?i)\b(?:clean(?:ing|ed)? ?up|shut(?:ting)? ?down|clos(?:ing|ed)|stopp(?:ing|ed)|atexit|(?:good)?bye|done"
    r"|finished|continuing|retrying|falling back|leaked)\b|^(?:see|please|try|for more)\b"
)
_BUILD_NOISE = re.compile(
    r" |(?:running|creating|copying|writing|reading|adding|building) |\[std|--- std|\S+: \w*Warning: |.* this error\b"
)
_BUILD_ERROR = re.compile(r"(?:\S+: )?(?:error|Error|ERROR): ")
_TEST_TOTALS = re.compile(r"FAIL|(?i:\bfail(?:ures|ed|ing)?(?::| \d)|\d fail|test failed)")

Reader = Callable[[Sequence[str]], ErrorMatch | None]


def summarize_build_log(log: str) -> str:
    """Return one line: the first error of the compiler or linker, or else the line that best explains the failure."""
    lines = split_lines(log)
    error = find_build_error(lines)
    return format_summary(error.text if error else find_last_message(lines))


def find_build_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the error that stopped a build or an install."""
    readers = (find_sanitizer_report, find_pytest_error, _find_exception, find_runtime_error, find_plain_error)
    return _find_install_error(lines) or search_build_log(lines, readers)


def find_run_error(*streams: Sequence[str]) -> ErrorMatch | None:
    """Return the most specific kind of error, from the first stream that has one."""
    readers = (
        find_sanitizer_report,
        find_pytest_error,
        _find_install_error,
        # Python writes out stdout's buffer as it exits, so what follows a traceback there may be older than it.
        lambda lines: _find_later_error(lines, is_stderr=lines is streams[0] or not streams[0]),
        _find_exception,
        find_runtime_error,
        find_plain_error,
    )
    return search_streams(streams, readers)


def search_build_log(lines: Sequence[str], readers: Sequence[Reader]) -> ErrorMatch | None:
    """Return the error of a compiler or a resolver, or else what the readers find."""
    error = find_compiler_error(lines) or find_resolver_conflict(lines)
    return error or search_streams([_remove_indent(lines)], readers)


def search_streams(streams: Sequence[Sequence[str]], readers: Sequence[Reader]) -> ErrorMatch | None:
    """Return the error from the first reader that finds one, in any of the streams."""
    return next(filter(None, (find(lines) for find in readers for lines in streams)), None)


def find_last_message(lines: Sequence[str]) -> str:
    """Return the last line that is not a warning or other noise, or "" if there is none."""
    messages = _get_recent_messages(lines)
    return messages[-1] if messages else ""


def find_plain_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return an error that is neither a traceback nor a report with a stack."""
    readers = (find_compiler_error, find_undefined_behaviour, find_resolver_conflict, _find_error_line)
    return search_streams([lines], readers)


def find_runtime_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last report of Java, Node, Rust or Go or, if the program went on and failed, that error."""
    error = find_last_report(lines)
    if not error:
        return None
    later = [line for line in lines[error.end :] if not (_CONSEQUENCE.search(line) or _TEST_TOTALS.search(line))]
    return _find_error_line(later) or error


def _find_install_error(lines: Sequence[str]) -> ErrorMatch | None:
    """Return why pip or uv failed or, if the command went on and failed again, that error."""
    if build := find_failed_build(lines):
        error, later = _find_package_error(build[0]), lines[build[1] :]
    elif error := find_pip_refusal(lines):
        later = lines[error.end :]
    else:
        return None
    if any(not traceback.is_subprocess_error for traceback in parse_tracebacks(later)):
        return _find_exception(later)
    messages = [line for line in later if not (INSTALLER_REMARK.match(line) or _CONSEQUENCE.search(line))]
    return find_runtime_error(later) or _find_error_line(messages) or error


def _find_package_error(output: Sequence[str]) -> ErrorMatch | None:
    """Return the error in the output of a package's build, which may have run pip for its own requirements."""
    if inner := find_failed_build(output):
        output = inner[0]
    if error := find_pip_refusal(output) or find_compiler_error(output) or _find_exception(output):
        return error
    messages = [line for line in output if not (_NOISE.match(line) or _BUILD_NOISE.match(line))]
    # Advice follows the message, and has words such as "cannot" too.
    for line in messages:
        if _BUILD_ERROR.match(line) and not _CONSEQUENCE.search(line):
            return ErrorMatch.of_message(line)
    return _find_error_line(messages) or (ErrorMatch.of_message(messages[0]) if messages else None)


def _find_exception(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the last Python exception. If Python only reports that a child failed, prefer the child's error."""
    tracebacks = list(parse_tracebacks(lines))
    if not tracebacks:
        return None
    own = [traceback for traceback in tracebacks if not traceback.is_subprocess_error]
    if not own:
        earlier = lines[: tracebacks[0].start]
        return find_runtime_error(earlier) or find_plain_error(earlier) or tracebacks[-1].to_error_match()
    last = own.pop()
    # A process pool prints the worker's traceback, and then raises the same exception in the parent.
    if any("RemoteTraceback" in line for line in lines[: last.start]):
        while own and (own[-1].kind, own[-1].message) == (last.kind, last.message):
            last = own.pop()
    return last.to_error_match()


def _find_later_error(lines: Sequence[str], *, is_stderr: bool) -> ErrorMatch | None:
    """Return the error that stopped a program after it had printed a traceback and carried on."""
    tracebacks = list(parse_tracebacks(lines))
    if not tracebacks or tracebacks[-1].message_is_below or tracebacks[-1].message.endswith(":"):
        return None
    last = tracebacks[-1]
    later = _get_recent_messages(lines[last.end :])
    if not later or any(_CONSEQUENCE.search(line) for line in later):
        return None
    if _ERROR_PREFIX.match(later[-1]) or (is_stderr and _is_exit_message(later, last, lines)):
        words = normalize_message(later[-1])
        # A last word such as "Error: aborting" adds nothing to the traceback, and neither does its message again.
        repeated = normalize_message(last.message)
        if len(words) > 1 and not (repeated and set(repeated) <= set(words)):
            return ErrorMatch.of_message(later[-1])
    return None


def _is_exit_message(later: Sequence[str], traceback: Traceback, lines: Sequence[str]) -> bool:
    """Return whether the last of the messages after a traceback is the program's own reason for stopping."""
    message = later[-1]
    if not message[0].isalpha() or _FAREWELL.search(message):
        return False
    if any(line.startswith(("Exception ignored", "Error in atexit")) for line in later):
        return False
    names_problem = bool(_PROBLEM_WORDS.search(message))
    if any(_LOG_LEVEL.search(line) for line in lines[max(traceback.start - 2, 0) : traceback.start]):
        return len(later) == 1 or (traceback.has_one_line and names_problem)
    # The line may be the rest of the message or, after an uncaught exception, come from an exit handler or a wrapper.
    if traceback.was_caught:
        return traceback.has_one_line or (len(later) == 1 and names_problem)
    return traceback.has_one_line and names_problem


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
    return ErrorMatch.of_message(text)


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


def _find_failed_test_v1(lines: Sequence[str]) -> ErrorMatch | None:
    for line in lines:
        failed = re.match(r"FAILED (\S+::\S+)", line)
        if failed:
            reason = next((other[1:].strip() for other in lines if other.startswith("E  ")), "")
            return describe_failed_test(failed[1], reason)
    return None


def _find_exception_v1(lines: Sequence[str]) -> ErrorMatch | None:
    tracebacks = list(parse_tracebacks(lines))
    if not tracebacks:
        return None
    for traceback in reversed(tracebacks):
        if not traceback.is_subprocess_error:
            message = "" if traceback.message_is_below else traceback.message
            return structs.replace(traceback, message=message).to_error_match()
    return find_plain_error(lines[: tracebacks[0].start]) or tracebacks[-1].to_error_match()


# They pick the error that the first release picked, where today's choice differs, and so give `signature_v1`.
READERS_V1 = (find_sanitizer_report, _find_failed_test_v1, _find_exception_v1, find_plain_error)
