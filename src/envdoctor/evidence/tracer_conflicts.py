"""Tell when the tracer may be why a repro failed. A process can have only one tracer, and some programs are one."""

import re
from collections.abc import Sequence

from envdoctor.evidence.crashes import list_crashes
from envdoctor.evidence.lines import split_lines
from envdoctor.evidence.model import Crash, StepResult
from envdoctor.evidence.sanitizers import find_sanitizer_report

_LEAK_CHECK = "LeakSanitizer"
_LEAK_CHECK_FAILED = "LeakSanitizer has encountered a fatal error"
_PTRACE_REFUSED = re.compile(r"(?i)(?:ptrace|traceme).{0,80}(?:not permitted|EPERM)")


def find_tracer_conflict(step: StepResult, ignored: Sequence[str]) -> str | None:
    """Return what needed ptrace in a traced step that failed, or None if the failure is the repro's own."""
    if not (step.exit or step.deaths or step.matched is False):
        return None
    lines = split_lines(step.output)
    if find_sanitizer_report(lines):
        return None
    crashes = list_crashes(step, lines, ignored)
    if crashes:
        # A second run might hide a real crash, so it counts only if the leak check aborted.
        return _LEAK_CHECK if all(_is_leak_check_abort(crash, step.output) for crash in crashes) else None
    if _LEAK_CHECK_FAILED in step.output:
        return _LEAK_CHECK
    if step.ptrace_user:
        return step.ptrace_user
    return "a program that uses ptrace" if _PTRACE_REFUSED.search(step.output) else None


def _is_leak_check_abort(crash: Crash, output: str) -> bool:
    if crash.signal != "SIGABRT":
        return False
    return _LEAK_CHECK_FAILED in output or any("__lsan" in (frame.function or "") for frame in crash.frames)
