"""Find which process crashed, where and why, and whether the tracer may have changed an outcome."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from msgspec import structs

from envdoctor.evidence.logs import tracebacks
from envdoctor.evidence.logs.runtimes import find_go_panic, find_heap_error, find_rust_panic, find_sanitizer_report
from envdoctor.evidence.model import MAX_SYMBOLS, Classification, Crash, ErrorMatch, Frame, StepResult
from envdoctor.evidence.signatures import (
    find_crash_site,
    find_named_frame,
    format_summary,
    make_signature,
    split_lines,
    strip_version,
)
from envdoctor.evidence.stacks.frames import find_program_frames, get_file_name, normalize_function_name
from envdoctor.evidence.stacks.rust_names import demangle_rust
from envdoctor.evidence.stacks.stored import shorten_stack, store_python_stack, store_stack
from envdoctor.outcome import Outcome
from envdoctor.results.failures import ErrorParts

SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Trace/breakpoint trap": "SIGTRAP",
    "Bad system call": "SIGSYS",
    # The words of macOS and musl, where they differ.
    "Abort trap": "SIGABRT",
    "Trace/BPT trap": "SIGTRAP",
    "Arithmetic exception": "SIGFPE",
}
# macOS adds the signal's number.
_DESCRIPTION = rf"(?P<description>{'|'.join(SIGNALS)})(?:: \d+)? *(?:\(core dumped\))?"
_BASH_REPORT = re.compile(rf"(?:\S.*?: line \d+:)? +\d+ {_DESCRIPTION}[ |]*(?:\w+=\S* +)*(?P<program>\S*)")
_MAKE_REPORT = re.compile(rf"g?make(?:\[\d+\])?: (?:\*\*\* )?\[.*\] {_DESCRIPTION}(?P<program>)")
# The kernel keeps this much of a program's name.
_MAX_PROGRAM_NAME_LENGTH = 15

_ASSERTION = re.compile(r":\d+: (.+): (Assertion [`'].*' failed)")
_UNCAUGHT = re.compile(r"terminate called after throwing an instance of '(.+)'")
_LIBC_ERROR = re.compile(r"(?:free|malloc|realloc|munmap_chunk)\(\): |double free|corrupted |\*\*\* .* detected")
_QEMU_USER = re.compile(r"qemu-(?:x86_64|i386|aarch64|arm|ppc|s390x|riscv|mips|loongarch|sparc|m68k|sh4|alpha|hppa)")
_QEMU_FAILURE = re.compile(r"QEMU internal SIG|^qemu[\w-]*: \S+:\d+: .*Assertion|^ERROR:.*/(?:tcg|linux-user)/")
_LEAK_CHECK = "LeakSanitizer"
_LEAK_CHECK_FAILED = "LeakSanitizer has encountered a fatal error"
_SYMPTOMS = {
    _LEAK_CHECK: _LEAK_CHECK_FAILED,
    "a program that uses ptrace": r"(?i)(?:ptrace|traceme).{0,80}(?:not permitted|EPERM)",
    "a setuid program": "effective uid is not 0",
    # A traced process is woken even by a signal that it ignores, such as SIGCHLD.
    "a system call that must not be interrupted": r"(?i)interrupted system call|\bEINTR\b",
}


def find_first_crash(step: StepResult, lines: Sequence[str], ignored: Sequence[str]) -> Crash | None:
    """Return the earliest crash of a program that is not in `ignored`. Later crashes are mostly caused by it."""
    return next(iter(list_crashes(step, lines, ignored)), None)


def list_crashes(step: StepResult, lines: Sequence[str], ignored: Sequence[str]) -> list[Crash]:
    """Return the crashes of programs that are not in `ignored`, earliest first."""
    crashes = step.deaths if step.traced else [*_parse_reported_crashes(lines), *step.deaths]
    ignored_names = {*ignored, *(name[:_MAX_PROGRAM_NAME_LENGTH] for name in ignored)}
    return [crash for crash in crashes if get_file_name(crash.program or "") not in ignored_names]


def classify_crash(crash: Crash, lines: Sequence[str], step: StepResult) -> Classification:
    """Classify a crash from its stack and from the lines that the step printed."""
    reason = reason_v1 = _find_abort_reason(lines) if crash.signal == "SIGABRT" else None
    if crash.signal == "SIGABRT" and not reason:
        reason = find_heap_error(lines)
        if any("panic" in (frame.function or "") for frame in crash.frames):
            reason = reason or find_rust_panic(lines) or find_go_panic(lines)
    frames = []
    if not _is_in_emulated_program(crash, lines):
        frames = [
            structs.replace(frame, function=frame.function and demangle_rust(frame.function)) for frame in crash.frames
        ]
    found = _describe_crash(structs.replace(crash, frames=frames), lines, reason)
    signature_v1 = _describe_crash(crash, lines, reason_v1).signature
    return structs.replace(
        found,
        signature_v1=None if signature_v1 == found.signature else signature_v1,
        stack=store_stack(reason.stack if reason and len(reason.stack) > 1 else frames, step),
        python_stack=store_python_stack(tracebacks.parse_crash_stack(lines), step),
    )


def _is_in_emulated_program(crash: Crash, lines: Sequence[str]) -> bool:
    """Return whether qemu-user passed on the signal of the program that it ran. Its own stack says nothing then."""
    names = [crash.program or "", *(get_file_name(frame.library) for frame in crash.frames)]
    return any(map(_QEMU_USER.match, names)) and not any(map(_QEMU_FAILURE.search, lines))


def _describe_crash(crash: Crash, lines: Sequence[str], reason: ErrorMatch | None) -> Classification:
    program = get_file_name(crash.program) if crash.program else None
    labelled = find_program_frames(crash.frames)
    frames = [label for label, _ in labelled]
    python_stack = tracebacks.parse_crash_stack(lines)
    python_frames = tracebacks.format_frames(python_stack)

    if reason and reason.identity:
        identity = reason.identity
    else:
        thrown = _UNCAUGHT.findall("\n".join(lines)) if reason else []
        exception_type = normalize_function_name(thrown[-1]) if thrown else None
        identity = (*_identify_location(program, frames, python_stack), exception_type)

    summary = f"{program or 'A process'} died of {crash.signal}"
    if frames:
        summary += f" in {frames[0]}"
        named_frame = find_named_frame(frames)
        if named_frame != frames[0]:
            summary += f" under {named_frame}"
    elif python_frames:
        summary += f" in {python_frames[0]}"
    if reason:
        summary += f": {reason.text}"

    return Classification(
        Outcome.CRASH,
        format_summary(summary),
        make_signature(crash.signal, *identity),
        crash.signal,
        program,
        shorten_stack(frames),
        python_frames,
        symbols=_list_symbols(labelled),
        error=reason.store_parts() if reason else ErrorParts(),
    )


def _list_symbols(labelled: list[tuple[str, Frame]]) -> list[tuple[str, int]]:
    """Return the library and size of the first functions that `shorten_stack` keeps."""
    symbols = []
    for _, repeats in groupby(labelled, key=itemgetter(0)):
        _, frame = next(repeats)
        symbols.append((get_file_name(frame.library), frame.size))
    return symbols[:MAX_SYMBOLS]


def _identify_location(program: str | None, frames: Sequence[str], python_stack: Sequence[Frame]) -> tuple[object, ...]:
    """Return the part of a signature that says where the crash happened."""
    if frames and frames[0] != "main":
        return (find_crash_site(frames),)
    if python_stack:
        # The interpreter's own functions are called from many places, so the repro's line tells them apart.
        return tracebacks.identify_frame(tracebacks.find_user_frame(python_stack))
    return (strip_version(program or ""), *frames[:1])


def _parse_reported_crashes(lines: Sequence[str]) -> Iterator[Crash]:
    """Yield the crashes that bash and make report. Without tracing, nothing else shows that a child crashed."""
    for line in lines:
        report = _BASH_REPORT.match(line) or _MAKE_REPORT.match(line)
        if report:
            yield Crash(SIGNALS[report["description"]], report["program"].strip("\"'") or None)


def _find_abort_reason(lines: Sequence[str]) -> ErrorMatch | None:
    """Return the reason that a program printed before it aborted.

    A reason has an identity only if it identifies the bug better than the stack does.
    """
    report = find_sanitizer_report(lines)
    if report:
        return report
    fatal = tracebacks.find_fatal_error(lines)
    if fatal:
        return ErrorMatch(f"Fatal Python error: {fatal}", (re.sub(r"0x[0-9a-f]+|\d+", "", fatal),))
    next_line = ""
    for line in reversed(lines):
        assertion = _ASSERTION.search(line) if "Assertion " in line else None
        if assertion:
            function = normalize_function_name(assertion[1].partition(" [with ")[0])
            return ErrorMatch(assertion[2], (function, assertion[2]))
        thrown = _UNCAUGHT.search(line)
        if thrown:
            what = next_line.partition("what():")[2].strip()
            return ErrorMatch(f"uncaught {thrown[1]}: {what}".removesuffix(": "), parts=ErrorParts(thrown[1], what))
        if _LIBC_ERROR.match(line):
            return ErrorMatch(line)
        next_line = line
    return None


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
