"""Parse Python's tracebacks, and the stack that Python prints when a signal kills it."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from envdoctor.evidence.model import ErrorMatch, Frame
from envdoctor.evidence.signatures import list_indented, normalize_message
from envdoctor.evidence.stacks.stored import MAX_FRAMES, is_installed, shorten_path
from envdoctor.results.failures import ErrorParts

_MAX_BANNER_LINES = 4

_FRAME = re.compile(r'\s*File "([^"]*)", line (\d+)(?:,? in (.+))?')
_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*)(?::\s*(.*))?")
_IPYTHON_HEADING = re.compile(r"(\w+) +Traceback \(most recent call last\)")
_GROUP_MARGIN = re.compile(r"^ +\| ")
PACKAGES_FOLDER = re.compile(r"(?<![^\s('\"])/[^\s('\"]*/(?:site|dist)-packages/")
# The messages of these exceptions do not identify a bug, or are worded differently in each version of Python.
_GENERIC_EXCEPTIONS = ("AssertionError", "IndexError", "ZeroDivisionError")
_ONE_LINE_MESSAGE = re.compile(
    r"(?:Key|Index|Name|Attribute|ZeroDivision|ModuleNotFound)Error: |\w+: \[Errno |ValueError: invalid literal"
)
_SIGNAL_NAMES = ("Segmentation fault", "Aborted", "Bus error", "Illegal instruction", "Floating")


class Traceback(Struct, frozen=True):
    """An exception with its frames, innermost first. It is the output's lines from `start` to before `end`."""

    kind: str
    message: str
    frames: list[Frame]
    start: int
    end: int
    # The message starts with a line break, so it is not on the line that names the exception.
    message_is_below: bool = False

    @property
    def is_subprocess_error(self) -> bool:
        """Whether it only reports that a child process failed."""
        return self.kind.endswith("CalledProcessError")

    @property
    def was_caught(self) -> bool:
        """Whether it starts inside a function. An exception that ends a program starts at the main module."""
        outermost = self.frames[-1]
        return outermost.function != "<module>" and not is_installed(outermost)

    @property
    def has_one_line(self) -> bool:
        """Whether the message is known to have no more lines: Python wrote it, or the source shows its end."""
        source = self.frames[0].source
        if re.search(r"\b(?:raise|assert)\b", source):
            return source.endswith((f'{self.message}")', f"{self.message}')")) or self.kind == "KeyError"
        return bool(_ONE_LINE_MESSAGE.match(f"{self.kind}: {self.message}"))

    def to_error_match(self) -> ErrorMatch:
        """Return the exception's summary, identity and frames."""
        message = PACKAGES_FOLDER.sub("", self.message)
        frame = self._find_failing_frame()
        place = f"{shorten_path(frame)}:{frame.line}"
        location = f"{place}: {frame.source}" if frame.source else place
        text = f"{self.kind}: {message}" if message else f"{self.kind} at {location}"
        class_name = self.kind.rpartition(".")[2]
        identity = (class_name, *self._compute_identity(frame))
        parts = ErrorParts(self.kind, text if message else "", place)
        return ErrorMatch(text, identity, [], format_frames(self.frames), [], self.frames, parts=parts)

    def _find_failing_frame(self) -> Frame:
        """Return the innermost frame or, if that is a test helper such as assertEqual, the user's call to it."""
        innermost = self.frames[0]
        if self.kind == "AssertionError" and not re.match(r"assert\b", innermost.source):
            return find_user_frame(self.frames)
        return innermost

    def _compute_identity(self, frame: Frame) -> tuple[object, ...]:
        if self.kind == "RecursionError":
            return ()
        words = normalize_message(re.sub(r"^(cannot import name \S+) from .*", r"\1", self.message))
        if self.kind == "AssertionError" and frame.file == "<string>":
            # `python -c` can hold several assertions in one line.
            return (*identify_frame(frame), words)
        if self.kind in _GENERIC_EXCEPTIONS or not words:
            return (*identify_frame(frame), [])
        if "nonetype" in words:
            return (words, frame.function)
        return (words,)


def parse_tracebacks(lines: Sequence[str]) -> Iterator[Traceback]:
    """Yield the tracebacks in order, except those that Python reports as ignored."""
    frames: list[Frame] = []
    start = 0
    ignored = False
    for index, raw in enumerate(lines):
        line = _GROUP_MARGIN.sub("", raw)
        frame = _parse_frame(line)
        if frame:
            if not frames:
                start = index
            frames.append(frame)
        elif line[:1].isspace():
            if frames and not frames[-1].source:
                frames[-1] = structs.replace(frames[-1], source=line.strip())
        else:
            if frames and not ignored:
                exception = _EXCEPTION.fullmatch(line)
                if exception:
                    traceback = Traceback(exception[1], exception[2] or "", frames[::-1], start, index + 1)
                    yield _read_message_below(traceback, lines) if exception[2] == "" else _read_cell(traceback, lines)
            frames = []
            ignored = line.startswith("Exception ignored") or (ignored and line.startswith("Traceback"))


def _read_cell(traceback: Traceback, lines: Sequence[str]) -> Traceback:
    """Return a notebook's traceback with the exception of the cell that failed, which IPython has printed below it."""
    kind = None
    for index in range(traceback.end, len(lines)) if traceback.kind.endswith("CellExecutionError") else ():
        if heading := _IPYTHON_HEADING.fullmatch(lines[index]):
            kind = heading[1]
        elif (exception := _EXCEPTION.fullmatch(lines[index])) and exception[1] == kind:
            traceback = structs.replace(traceback, kind=kind, message=exception[2] or "", end=index + 1)
    return traceback


def _read_message_below(traceback: Traceback, lines: Sequence[str]) -> Traceback:
    """Return the traceback with the next line that has any words as its message."""
    for index in range(traceback.end, min(traceback.end + _MAX_BANNER_LINES, len(lines))):
        if re.search(r"[^\W_]", lines[index]):
            message = _GROUP_MARGIN.sub("", lines[index]).strip()
            return structs.replace(traceback, message=message, end=index + 1, message_is_below=True)
    return traceback


def parse_crash_stack(lines: Sequence[str]) -> list[Frame]:
    """Return the crashing thread's frames from the output of faulthandler, innermost first."""
    for index, line in enumerate(lines):
        if line.startswith(("Current thread ", "Stack (most recent call first)")):
            return list(filter(None, map(_parse_frame, list_indented(lines[index + 1 :]))))
    return []


def find_fatal_error(lines: Sequence[str]) -> str | None:
    """Return the reason why the interpreter aborted.

    The function name before it and the advice after it are left out, because they vary by version.
    """
    for line in lines:
        _, found, message = line.partition("Fatal Python error: ")
        if found and not message.startswith(_SIGNAL_NAMES):
            return re.sub(r"^\w+: ", "", message).partition(": ")[0]
    return None


def find_user_frame(frames: Sequence[Frame]) -> Frame:
    """Return the innermost frame in the user's own code or, if there is none, the innermost of all."""
    return next((frame for frame in frames if not is_installed(frame)), frames[0])


def identify_frame(frame: Frame) -> tuple[object, ...]:
    """Return what identifies a frame in a signature.

    Line numbers change between releases, so one is used only if there is nothing better.
    """
    if is_installed(frame):
        return (frame.function, frame.source or shorten_path(frame))
    if frame.source and not (frame.file or "").startswith("<"):
        return (frame.function, frame.source)
    return (frame.function, frame.line)


def format_frames(frames: Sequence[Frame]) -> list[str]:
    """Return the innermost frames as "function (file:line)", without those of importlib."""
    kept = [frame for frame in frames if not (frame.file or "").startswith("<frozen importlib")]
    return [f"{frame.function} ({shorten_path(frame)}:{frame.line})" for frame in kept[:MAX_FRAMES]]


def _parse_frame(line: str) -> Frame | None:
    match = _FRAME.fullmatch(line)
    return Frame(match[3] or "<module>", "", file=match[1], line=int(match[2])) if match else None
