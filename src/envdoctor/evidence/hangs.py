"""Explain a timeout: choose the thread that holds up the repro, and say what it is doing."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from msgspec import Struct, structs

from envdoctor.evidence.logs.runtimes import parse_thread_dump
from envdoctor.evidence.model import Classification, Process, StepResult, Thread
from envdoctor.evidence.signatures import find_crash_site, make_signature, strip_version
from envdoctor.evidence.stacks.frames import get_file_name
from envdoctor.evidence.stacks.stored import (
    MAX_FRAMES,
    find_source,
    is_standard_library,
    shorten_stack,
    store_python_stack,
    store_stack,
)
from envdoctor.outcome import Outcome
from envdoctor.results.failures import StackFrame, ThreadStack
from envdoctor.util.grouping import group_by

_MAX_THREADS = 20
_STATES = {
    "stopped": "stopped by a signal",
    "busy": "busy on the CPU",
    "running": "running",
    "lock": "waiting for a lock",
    "join": "waiting for a thread to end",
    "timed lock": "waiting with a time limit",
    "file lock": "waiting for a file lock",
    "child": "waiting for a child process",
    "sleep": "sleeping",
    "signal": "waiting for a signal",
    "events": "waiting for input or a timer",
    "socket": "waiting for a socket",
    "pipe read": "waiting to read from a pipe",
    "pipe write": "waiting to write to a full pipe",
    "read": "waiting to read",
    "write": "waiting to write",
    "task": "suspended at an await",
}
# Only another of the repro's threads can end such a wait.
_BLOCKED = {"lock", "join", "child", "pipe read", "pipe write"}
_JOINS = re.compile(r"(?:^|\.)(?:_wait_for_tstate_lock|_shutdown|join)$")
_AWAITS_TASKS = re.compile(r"\b(?:gather|wait|TaskGroup)\(|\bawait \w+$")


class _Waiter(Struct, frozen=True):
    """A thread or a task, with what the cell stores of it."""

    process: Process
    thread: Thread
    stored: ThreadStack
    # The program's own frames. For a busy thread, they start at the innermost call that does not return.
    frames: list[StackFrame]
    identity: tuple[object, ...]


def classify_hang(step: StepResult, lines: Sequence[str]) -> Classification | None:
    """Classify a timeout from its threads, or return None if there are none. The summary is only what it is doing."""
    dump = parse_thread_dump(lines)
    waiters = []
    for process in step.processes:
        for thread in (*process.threads, *sorted(process.tasks, key=lambda task: (len(task.name), task.name))):
            if thread.id in dump:
                thread = structs.replace(thread, name=dump[thread.id][0], frames=dump[thread.id][1])
            waiters.append(_make_waiter(process, thread, step))
    if not waiters:
        return None
    lead = _choose_lead(waiters)
    state = lead.thread.state
    doing = lead.stored.state
    if _is_deadlocked(step.processes) or (state != "busy" and "Found one Java-level deadlock:" in lines):
        doing = f"in a deadlock, {doing}"
    python_stack = lead.stored.python_stack
    native = lead.frames if lead.frames and not python_stack else _drop_runtime(lead.stored.stack)
    return Classification(
        Outcome.TIMEOUT,
        f"{lead.process.program} is {doing}{_describe_place(lead.frames)}",
        make_signature("timeout", state if state in ("stopped", "busy") else "waiting", *lead.identity),
        process=lead.process.program,
        frames=shorten_stack([_label(frame) for frame in native]),
        python_frames=[f"{frame.function} ({frame.file}:{frame.line})" for frame in python_stack[:MAX_FRAMES]],
        stack=lead.stored.stack,
        python_stack=python_stack,
        threads=_merge_alike([lead, *(waiter for waiter in waiters if waiter is not lead)]),
    )


def _make_waiter(process: Process, thread: Thread, step: StepResult) -> _Waiter:
    if thread.state == "task":
        name = f"asyncio task {thread.name}".rstrip()
    else:
        name = "main thread" if thread.id == process.pid else f"thread {thread.name}"
    stack, python_stack = store_stack(thread.frames, step), store_python_stack(thread.python_frames, step)
    stored = ThreadStack(process.program, process.pid, name, _STATES.get(thread.state, "waiting"), stack, python_stack)
    skipped = (thread.returned or 0) if thread.state == "busy" else 0
    if python_stack:
        frames = store_python_stack(thread.python_frames[skipped:], step) or python_stack
        return _Waiter(process, thread, stored, frames, _identify_python_place(thread, skipped, step))
    frames = _drop_runtime(store_stack(thread.frames[skipped:], step))
    if thread.state == "busy":
        # A function that is inlined into the loop is there only part of the time.
        frames = [frame for frame in frames if not frame.inlined]
    # In a stripped program, its own name says nothing more.
    if frames and not frames[0].function and frames[0].library == process.program:
        frames = []
    identity: tuple[object, ...] = (strip_version(process.program),)
    if frames and (thread.state != "busy" or thread.returned is not None):
        site = find_crash_site([_label(frame) for frame in frames])
        identity = (*identity, site) if site == "main" else (site,)
    return _Waiter(process, thread, stored, frames, identity)


def _identify_python_place(thread: Thread, skipped: int, step: StepResult) -> tuple[object, ...]:
    """Return the innermost place in the repro's files or else outside the standard library, in any Python version."""
    frames = thread.python_frames[skipped:] or thread.python_frames[-1:]
    for frame in frames:
        source = find_source(frame, step)
        if source:
            # A busy thread is on any line of its loop.
            line = source.loop if thread.state == "busy" and source.loop else source.text
            return (frame.function or "").rpartition(".")[2], line
    frame = next((frame for frame in frames if not is_standard_library(frame)), frames[0])
    return (frame.function or "").rpartition(".")[2], get_file_name(frame.file or "")


def _choose_lead(waiters: Sequence[_Waiter]) -> _Waiter:
    """Return a stopped or a busy thread or, if there is none, the one that the shell is waiting for in the end."""
    for state in ("stopped", "busy"):
        found = [waiter for waiter in waiters if waiter.thread.state == state]
        if found:
            return min(found, key=_rank)
    by_process = group_by(waiters, lambda waiter: waiter.process.pid)
    lead = _choose_thread(by_process.pop(waiters[0].process.pid))
    while _waits_for_child(lead):
        children = [pid for pid, group in by_process.items() if group[0].process.parent == lead.process.pid]
        if not children:
            break
        # A server in the background starts earlier, and the rest of a pipeline only waits for its input.
        leads = [_choose_thread(by_process.pop(pid)) for pid in sorted(children, reverse=True)]
        lead = min(leads, key=lambda waiter: (waiter.thread.state == "pipe read", not _has_source(waiter)))
    return lead


def _choose_thread(waiters: Sequence[_Waiter]) -> _Waiter:
    """Return the main thread of a process or, if it only waits for other threads or for tasks, one of those."""
    threads = [waiter for waiter in waiters if waiter.thread.state != "task"]
    # Java's launcher is the first thread, and runs the program on another.
    lead = next((waiter for waiter in threads if waiter.thread.name == "main" and waiter.frames), threads[0])
    others = [waiter for waiter in threads if waiter is not lead and waiter.frames]
    if others and _is_joining(lead):
        lead = min(others, key=_rank)
    tasks = [waiter for waiter in waiters if waiter.thread.state == "task"]
    in_loop = any((frame.file or "").startswith("asyncio/") for frame in _list_runtime_calls(lead.stored.python_stack))
    if tasks and in_loop and lead.thread.state == "events":
        first = tasks[0]
        awaits_tasks = _AWAITS_TASKS.search(next((frame.source for frame in first.frames if frame.source), ""))
        lead = min(tasks[1:], key=_rank) if awaits_tasks and tasks[1:] else first
    return lead


def _rank(waiter: _Waiter) -> tuple[bool, bool, bool, str]:
    """Order threads so that the repro's own come first, and the order does not depend on which started first."""
    is_polling = waiter.thread.state == "sleep" or any(frame.function == "sleep" for frame in waiter.frames[:1])
    return not _has_source(waiter), not waiter.stored.python_stack, is_polling, repr(waiter.identity)


def _has_source(waiter: _Waiter) -> bool:
    return any(frame.source for frame in waiter.frames)


def _is_joining(waiter: _Waiter) -> bool:
    for frame in _list_runtime_calls(waiter.stored.python_stack or waiter.stored.stack):
        if _JOINS.search(frame.function or "") or (frame.file or "").startswith("concurrent/futures/"):
            return True
    return waiter.thread.state == "join"


def _waits_for_child(waiter: _Waiter) -> bool:
    calls = _list_runtime_calls(waiter.stored.python_stack)
    if any((frame.file or "").startswith(("subprocess.py", "multiprocessing/pool.py")) for frame in calls):
        return True
    is_shell = not waiter.stored.python_stack and waiter.process.program in ("bash", "sh", "timeout", "make")
    return is_shell or waiter.thread.state == "child"


def _list_runtime_calls(stack: Sequence[StackFrame]) -> Iterator[StackFrame]:
    """Return the runtime's frames that are inside the program's innermost one."""
    return takewhile(lambda frame: frame.runtime, stack)


def _is_deadlocked(processes: Sequence[Process]) -> bool:
    """Return whether every thread waits for another, with no time limit, and none has run lately."""
    threads = [thread for process in processes for thread in process.threads]
    if any(process.partial for process in processes) or all(thread.state == "child" for thread in threads):
        return False
    return all(thread.state in _BLOCKED and not thread.has_run for thread in threads)


def _describe_place(frames: Sequence[StackFrame]) -> str:
    """Return " in function (file:line)" for the innermost frame of the repro's own, or else of any."""
    if not frames:
        return ""
    frame = next((frame for frame in frames if frame.source), frames[0])
    place = f" ({get_file_name(frame.file)}:{frame.line})" if frame.file and frame.line else ""
    inside = "" if frame is frames[0] else f"{_label(frames[0])} under "
    return f" in {inside}{_label(frame)}{place}"


def _drop_runtime(stack: Sequence[StackFrame]) -> list[StackFrame]:
    return [frame for frame in stack if not frame.runtime and (frame.function or frame.library)]


def _label(frame: StackFrame) -> str:
    return frame.function or f"[{frame.library}]"


def _merge_alike(waiters: Sequence[_Waiter]) -> list[ThreadStack]:
    """Return the threads, with one entry for those that have the same program, state and stacks."""
    ordered = [waiters[0], *sorted(waiters[1:], key=lambda waiter: not _has_source(waiter))]
    threads = [waiter.stored for waiter in ordered]
    groups = group_by(threads, lambda each: (each.process, each.state, tuple(each.stack), tuple(each.python_stack)))
    return [structs.replace(alike[0], count=len(alike)) for alike in groups.values()][:_MAX_THREADS]
