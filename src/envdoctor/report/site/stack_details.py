"""Prepare a cell's stacks for stacks.js."""

from collections.abc import Sequence

from envdoctor.results.failures import StackFrame, ThreadStack
from envdoctor.results.model import CellResult
from envdoctor.util.text import strip_control_codes


def describe_stacks(cell: CellResult) -> dict[str, object]:
    """Return the fields of a cell's details that hold stacks."""
    return {
        "stack": _describe_stack(cell.stack),
        "pythonStack": _describe_stack(cell.python_stack),
        "threads": [_describe_thread(thread) for thread in cell.threads],
        "exceptions": [strip_control_codes(text) for text in cell.exceptions],
    }


def _describe_thread(thread: ThreadStack) -> dict[str, object]:
    title = f"{thread.process} (process {thread.pid}), {thread.name}"
    if thread.count > 1:
        title += f" and {thread.count - 1} more like it"
    return {
        "title": strip_control_codes(f"{title}: {thread.state}"),
        "stack": _describe_stack(thread.stack),
        "pythonStack": _describe_stack(thread.python_stack),
    }


def _describe_stack(stack: Sequence[StackFrame]) -> list[tuple[str, str, str, bool]]:
    """Return the name, the place and the source line of each frame, and whether it is the runtime's."""
    rows = []
    for frame in stack:
        place = []
        if frame.file:
            place.append(f"{frame.file}:{frame.line}" if frame.line else frame.file)
        elif frame.library:
            place.append(frame.library)
        if frame.package:
            place.append(f"from {frame.package}")
        if frame.inlined:
            place.append("inlined")
        name, where, source = map(strip_control_codes, (frame.function or "(no name)", ", ".join(place), frame.source))
        rows.append((name, where, source, frame.runtime))
    return rows
