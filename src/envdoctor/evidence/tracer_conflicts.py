"""Tell when the tracer may have changed an outcome. A process can have only one tracer, and some programs are one."""

import re
from collections.abc import Sequence

from envdoctor.evidence.crashes import list_crashes
from envdoctor.evidence.lines import split_lines
from envdoctor.evidence.logs.runtimes import find_sanitizer_report
from envdoctor.evidence.model import Crash, StepResult

_LEAK_CHECK = "LeakSanitizer"
_LEAK_CHECK_FAILED = "LeakSanitizer has encountered a fatal error"
_SYMPTOMS = {
    _LEAK_CHECK: _LEAK_CHECK_FAILED,
    "a program that uses ptrace": r"(?i)(?:ptrace|traceme).{0,80}(?:not permitted|EPERM)",
    "a setuid program": "effective uid is not 0",
    # A traced process is woken even by a signal that it ignores, such as SIGCHLD.
    "a system call that must not be interrupted": r"(?i)interrupted system call|\bEINTR\b",
}


def find_tracer_conflict(step: StepResult, ignored: Sequence[str]) -> str | None:
    """Return what could not work in a traced step, or None if the outcome is the repro's own.

    A pass is in doubt too: a debugger that cannot start a program finds no fault in it.
    """
    if not (step.exit or step.deaths or step.matched is False or step.ptrace_user):
        return None
    lines = split_lines(step.output)
    if find_sanitizer_report(lines):
        return None
    crashes = list_crashes(step, lines, ignored)
    if crashes:
        # An untraced run might hide a real crash, so the tracer must explain every one.
        causes = [_explain_crash(crash, step.output) for crash in crashes]
        return causes[0] if all(causes) else None
    if step.ptrace_user:
        return step.ptrace_user
    return next((name for name, pattern in _SYMPTOMS.items() if re.search(pattern, step.output)), None)


def _explain_crash(crash: Crash, output: str) -> str | None:
    """Return what crashes in this way only because it is traced, or None."""
    names = [frame.function or frame.library for frame in crash.frames]
    if crash.signal == "SIGTRAP" and any(name.startswith("doctest::") for name in names):
        # It takes any tracer for a debugger, and stops at a breakpoint when a check fails.
        return "doctest"
    if crash.signal != "SIGABRT":
        return None
    # With no symbols, the leak check shows as the sanitizer's library called by exit().
    at_exit = "exit" in names and any(name.startswith(("libasan.", "liblsan.")) for name in names)
    in_leak_check = at_exit or any("__lsan" in name for name in names)
    return _LEAK_CHECK if in_leak_check or _LEAK_CHECK_FAILED in output else None
