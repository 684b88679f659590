"""Turn frames into the stacks that a cell stores, with source lines and packages."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

from msgspec import structs

from envdoctor.evidence.model import Frame, Source, StepResult
from envdoctor.evidence.stacks.frames import get_file_name, is_runtime, normalize_function_name
from envdoctor.evidence.stacks.rust_names import demangle_rust
from envdoctor.results.failures import StackFrame

T = TypeVar("T")
MAX_FRAMES = 30
_MAX_STORED_FRAMES = 64
_MAX_NAME_LENGTH = 300
_INSTALLED = re.compile(r"(?:.*/(?:site|dist)-packages|.*/lib(?:64)?/python[\d.]+t?)/(.*)")
_STANDARD_LIBRARY = re.compile(r"<frozen |.*/lib(?:64)?/python[\d.]+t?/(?!site-packages|dist-packages)")


def store_stack(frames: Iterable[Frame], step: StepResult) -> list[StackFrame]:
    """Return a stack of any language but Python, with a frame for each inlined function."""
    stack = []
    for frame in frames:
        for inlined in frame.inlined:
            stored = _store_frame(structs.replace(inlined, library=frame.library), step)
            stack.append(structs.replace(stored, inlined=True))
        stack.append(_store_frame(frame, step))
    return shorten_stack(stack, _MAX_STORED_FRAMES)


def store_python_stack(frames: Iterable[Frame], step: StepResult) -> list[StackFrame]:
    """Return a Python stack, without the frames of importlib."""
    stack = []
    for frame in frames:
        if (frame.file or "").startswith("<frozen importlib"):
            continue
        source = find_source(frame, step)
        file = source.file if source else shorten_path(frame)
        text = source.text if source else ""
        stack.append(StackFrame(frame.function, file, frame.line, None, text, runtime=is_standard_library(frame)))
    return shorten_stack(stack, _MAX_STORED_FRAMES)


def is_standard_library(frame: Frame) -> bool:
    """Return whether a frame is in Python's standard library."""
    return bool(_STANDARD_LIBRARY.match(frame.file or ""))


def is_installed(frame: Frame) -> bool:
    """Return whether a Python frame is in the standard library or in an installed package."""
    path = frame.file or ""
    return path.startswith("<frozen") or bool(_INSTALLED.match(path))


def shorten_path(frame: Frame) -> str:
    """Return a Python frame's path below site-packages or the standard library; for other code, the file name."""
    match = _INSTALLED.match(frame.file or "")
    return match[1] if match else get_file_name(frame.file or "")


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


def shorten_stack(stack: Iterable[T], limit: int = MAX_FRAMES) -> list[T]:
    """Return the innermost frames, with consecutive repeats merged into one."""
    return [frame for frame, _ in groupby(stack)][:limit]
