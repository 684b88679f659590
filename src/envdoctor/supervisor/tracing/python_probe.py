"""Runs inside a Python process that has timed out, on a thread of its own, and reports where the others are.

It must work on Python 3.6. It imports only built-in modules, since a stuck thread may hold an import's lock.
"""

import gc
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_MAX_FRAMES = 60
_MAX_TASKS = 200


def report(path: str, seconds: float) -> None:
    """Write the stacks to a file as a Python literal. Then write out what the program has printed."""
    with open(path, "wb") as file:
        file.write(ascii({"threads": _read_threads(seconds), "tasks": _read_tasks()}).encode())
    for stream in (sys.stdout, sys.__stdout__, sys.stderr):
        if stream and not getattr(stream, "closed", False):
            stream.flush()


def _read_threads(seconds: float) -> "list[dict[str, Any]]":
    """Return each thread's stack, and how many of its calls return within the time."""
    stacks = {ident: _list_frames(frame) for ident, frame in sys._current_frames().items()}
    threads: dict[int, dict[str, Any]] = {}
    known = getattr(sys.modules.get("threading"), "_active", {})
    for ident, frames in stacks.items():
        if frames[0].f_globals is not globals():
            name = known[ident].name if ident in known else ""
            threads[ident] = {"ident": ident, "name": name, "frames": _describe(frames), "returned": 0}
    # Many looks, since a generator or a coroutine leaves the stack and comes back as the same frame.
    for _ in range(20 if seconds else 0):
        time.sleep(seconds / 20)
        current = sys._current_frames()
        for ident, thread in threads.items():
            remaining = set(_list_frames(current.get(ident)))
            gone = sum(frame not in remaining for frame in stacks[ident])
            thread["returned"] = max(gone, thread["returned"])
    return list(threads.values())


def _read_tasks() -> "list[dict[str, Any]]":
    """Return the stack of each asyncio task that is waiting."""
    task_class: Any = getattr(sys.modules.get("asyncio"), "Task", ())
    tasks = []
    for item in gc.get_objects() if task_class else ():
        if not issubclass(type(item), task_class) or item.done():
            continue
        frames = []
        awaited = item._coro
        while getattr(awaited, "cr_frame", None) and not awaited.cr_running:
            frames.append(awaited.cr_frame)
            awaited = awaited.cr_await
        if frames:
            name = item.get_name() if hasattr(item, "get_name") else ""
            tasks.append({"name": name, "frames": _describe(frames[::-1])})
    return tasks[:_MAX_TASKS]


def _list_frames(frame: "FrameType | None") -> "list[FrameType]":
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _describe(frames: "list[FrameType]") -> "list[dict[str, Any]]":
    described = []
    for frame in frames[:_MAX_FRAMES]:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        file = code.co_filename.encode(errors="replace").decode()
        described.append({"function": name, "library": "", "file": file, "line": frame.f_lineno})
    return described
