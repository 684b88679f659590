"""Which process crashed, where, and why."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from envdoctor.evidence import tracebacks
from envdoctor.evidence.frames import file_name, function_name, own_frames
from envdoctor.evidence.lines import as_summary
from envdoctor.evidence.model import Classification, Crash, ErrorMatch, StepResult
from envdoctor.evidence.sanitizers import sanitizer_report
from envdoctor.evidence.signatures import crash_site, first_named, make_signature, strip_version
from envdoctor.outcome import Outcome

_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Trace/breakpoint trap": "SIGTRAP",
    "Bad system call": "SIGSYS",
}
_DESCRIPTION = rf"(?P<description>{'|'.join(_SIGNALS)}) *(?:\(core dumped\))?"
_BASH_REPORT = re.compile(rf"(?:\S+: line \d+:)? +\d+ {_DESCRIPTION}[ |]*(?:\w+=\S* +)*(?P<program>\S*)")
_MAKE_REPORT = re.compile(rf"g?make(?:\[\d+\])?: (?:\*\*\* )?\[.*\] {_DESCRIPTION}(?P<program>)")
# The kernel keeps this much of a program's name.
_COMM_LENGTH = 15

_ASSERTION = re.compile(r":\d+: (.+): (Assertion [`'].*' failed)")
_UNCAUGHT = re.compile(r"terminate called after throwing an instance of '(.+)'")
_LIBC_COMPLAINT = re.compile(r"(?:free|malloc|realloc|munmap_chunk)\(\): |double free|corrupted |\*\*\* .* detected")


def find_first_crash(observed: StepResult, lines: Sequence[str], ignored: Sequence[str]) -> Crash | None:
    """The earliest, since later deaths mostly follow from it."""
    deaths = observed.deaths if observed.traced else [*_reported(lines), *observed.deaths]
    names = {*ignored, *(name[:_COMM_LENGTH] for name in ignored)}
    return next((death for death in deaths if file_name(death.program or "") not in names), None)


def classify_crash(death: Crash, lines: Sequence[str]) -> Classification:
    program = file_name(death.program) if death.program else None
    frames = own_frames(death.frames)
    python = tracebacks.stack_at_crash(lines)
    python_frames = tracebacks.shown(python)
    reason = _abort_reason(lines) if death.signal == "SIGABRT" else None
    identity = (reason and reason.identity) or (*_site(program, frames, python), reason and _uncaught(lines))
    summary = f"{program or 'A process'} died of {death.signal}"
    summary += "".join(f" in {place}" for place in (frames or python_frames)[:1])
    summary += f" under {first_named(frames)}" if frames and first_named(frames) != frames[0] else ""
    return Classification(
        Outcome.CRASH,
        as_summary(f"{summary}: {reason.text}" if reason else summary),
        make_signature(death.signal, *identity),
        death.signal,
        program,
        shorten_stack(frames),
        python_frames,
    )


def shorten_stack(frames: Sequence[str]) -> list[str]:
    return [name for name, _ in groupby(frames)][: tracebacks.MAX_FRAMES]


def _site(program: str | None, frames: Sequence[str], python: Sequence[tracebacks.PythonFrame]) -> tuple[object, ...]:
    if frames and frames[0] != "main":
        return (crash_site(frames),)
    if python:
        # The interpreter's own functions are called from many places, so the repro's line tells them apart.
        return next((frame for frame in python if not frame.installed), python[0]).place
    return (strip_version(program or ""), *frames[:1])


def _reported(lines: Sequence[str]) -> Iterator[Crash]:
    """Without a tracer, what bash and make say of their children is all there is."""
    for line in lines:
        if report := _BASH_REPORT.match(line) or _MAKE_REPORT.match(line):
            yield Crash(_SIGNALS[report["description"]], report["program"].strip("\"'") or None)


def _abort_reason(lines: Sequence[str]) -> ErrorMatch | None:
    """Where a reason has an identity, it names the bug better than the frame that happened to notice."""
    if report := sanitizer_report(lines):
        return report
    if fatal := tracebacks.fatal_error(lines):
        return ErrorMatch(f"Fatal Python error: {fatal}", (re.sub(r"0x[0-9a-f]+|\d+", "", fatal),))
    for index in reversed(range(len(lines))):
        line = lines[index]
        if "Assertion " in line and (failed := _ASSERTION.search(line)):
            return ErrorMatch(failed[2], (function_name(failed[1].partition(" [with ")[0]), failed[2]))
        if thrown := _UNCAUGHT.search(line):
            what = "".join(lines[index + 1 : index + 2]).partition("what():")[2].strip()
            return ErrorMatch(f"uncaught {thrown[1]}" + (f": {what}" if what else ""))
        if _LIBC_COMPLAINT.match(line):
            return ErrorMatch(line)
    return None


def _uncaught(lines: Sequence[str]) -> str | None:
    return next((function_name(thrown[1]) for thrown in map(_UNCAUGHT.search, reversed(lines)) if thrown), None)
