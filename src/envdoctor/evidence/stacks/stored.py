"""Turn frames into the stacks that a cell stores, with source lines and packages."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import structs

from envdoctor.evidence.logs.tracebacks import PythonFrame
from envdoctor.evidence.model import Frame, Source, StepResult
from envdoctor.evidence.stacks.frames import get_file_name, is_runtime, normalize_function_name
from envdoctor.evidence.stacks.rust_names import demangle_rust
from envdoctor.results.failures import StackFrame

_MAX_FRAMES = 64
_MAX_NAME_LENGTH = 300
_STANDARD_LIBRARY = re.compile(r"<frozen |.*/lib(?:64)?/python[\d.]+t?/(?!site-packages|dist-packages)")


def store_stack(frames: Iterable[Frame], step: StepResult) -> list[StackFrame]:
    """Return a stack of any language but Python, with a frame for each inlined function."""
    stack = []
    for frame in frames:
        for inlined in frame.inlined:
            stored = _store_frame(structs.replace(inlined, library=frame.library), step)
            stack.append(structs.replace(stored, inlined=True))
        stack.append(_store_frame(frame, step))
    return _shorten(stack)


def store_python_stack(frames: Iterable[Frame], step: StepResult) -> list[StackFrame]:
    """Return a Python stack, without the frames of importlib."""
    stack = []
    for frame in frames:
        path = frame.file or ""
        if path.startswith("<frozen importlib"):
            continue
        source = find_source(frame, step)
        file = source.file if source else PythonFrame(path, 0, "").short_path
        text = source.text if source else ""
        stack.append(StackFrame(frame.function, file, frame.line, None, text, runtime=is_standard_library(frame)))
    return _shorten(stack)


def is_standard_library(frame: Frame) -> bool:
    """Return whether a frame is in Python's standard library."""
    return bool(_STANDARD_LIBRARY.match(frame.file or ""))


def find_source(frame: Frame, step: StepResult) -> Source | None:
    """Return the frame's line, if it is in one of the repro's own files."""
    source = step.sources.get(f"{frame.file}:{frame.line}")
    if not source or frame.runtime:
        return None
    # Java prints no folder, and a library may have a file of the same name. A class is in its package's folder.
    if source.file.endswith(".java") and "/" in source.file:
        package = (frame.function or "").split(".")[:-2]
        if not f"/{source.file}".endswith("/".join(["", *package, get_file_name(source.file)])):
            return None
    return source


def _store_frame(frame: Frame, step: StepResult) -> StackFrame:
    function, runtime = frame.function or "", frame.runtime
    if frame.library:
        function = normalize_function_name(demangle_rust(function))
        runtime = is_runtime(function, frame.library) or "/lib-dynload/" in frame.library
    source = find_source(frame, step)
    return StackFrame(
        function[:_MAX_NAME_LENGTH] or None,
        source.file if source else frame.file,
        frame.line,
        get_file_name(frame.library) or None,
        source=source.text if source else "",
        package="" if frame.file else step.owners.get(frame.library, ""),
        runtime=runtime and not source,
    )


def _shorten(stack: Sequence[StackFrame]) -> list[StackFrame]:
    """Return the innermost frames, with consecutive repeats merged into one."""
    return [frame for frame, _ in groupby(stack)][:_MAX_FRAMES]
