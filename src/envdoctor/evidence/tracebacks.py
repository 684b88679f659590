"""Python's tracebacks, and the stack that it prints when a signal kills it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from msgspec import Struct, structs

from envdoctor.evidence.frames import file_name
from envdoctor.evidence.model import ErrorMatch
from envdoctor.evidence.signatures import normalize_message

MAX_FRAMES = 30

_FRAME = re.compile(r'\s*File "([^"]*)", line (\d+)(?:,? in (.+))?')
_EXCEPTION = re.compile(r"([A-Za-z_][\w.<>]*)(?::\s*(.*))?")
_GROUP_MARGIN = re.compile(r"^ +\| ")
_INSTALLED = re.compile(r"(?:.*/(?:site|dist)-packages|.*/lib(?:64)?/python[\d.]+t?)/(.*)")
_PACKAGES_FOLDER = re.compile(r"(?<![^\s('\"])/[^\s('\"]*/(?:site|dist)-packages/")
# These say nothing of which bug it is, or say it differently in each Python.
_GENERIC_TYPES = ("AssertionError", "IndexError", "ZeroDivisionError")
_SIGNAL_NAMES = ("Segmentation fault", "Aborted", "Bus error", "Illegal instruction", "Floating")


class PythonFrame(Struct, frozen=True):
    path: str
    line: int
    function: str
    source: str = ""

    @property
    def installed(self) -> bool:
        return self.path.startswith("<frozen") or bool(_INSTALLED.match(self.path))

    @property
    def short_path(self) -> str:
        installed = _INSTALLED.match(self.path)
        return installed[1] if installed else file_name(self.path)

    @property
    def place(self) -> tuple[object, ...]:
        """Line numbers move between releases, so one is used only where nothing else tells two lines apart."""
        if self.path.startswith("<") and not self.installed:
            return (self.function, self.line)
        return (self.function, self.source or (self.short_path if self.installed else self.line))


class Traceback(Struct, frozen=True):
    """`frames` are innermost first, and `start` is the index of its first line."""

    kind: str
    message: str
    frames: list[PythonFrame]
    start: int

    @property
    def relayed(self) -> bool:
        """Whether it only reports that a child process failed."""
        return self.kind.endswith("CalledProcessError")

    def clue(self) -> ErrorMatch:
        message = _PACKAGES_FOLDER.sub("", self.message)
        text = f"{self.kind}: {message}" if message else f"{self.kind} at {self._statement()}"
        return ErrorMatch(text, (self.kind.rpartition(".")[2], *self._identity()), python_frames=shown(self.frames))

    def _culprit(self) -> PythonFrame:
        """A test helper's `raise` is the same for all its callers, so the caller counts."""
        innermost = self.frames[0]
        helper = self.kind == "AssertionError" and not re.match(r"assert\b", innermost.source)
        return next((frame for frame in self.frames if not frame.installed), innermost) if helper else innermost

    def _statement(self) -> str:
        frame = self._culprit()
        return f"{frame.short_path}:{frame.line}" + (f": {frame.source}" if frame.source else "")

    def _identity(self) -> tuple[object, ...]:
        if self.kind == "RecursionError":
            return ()
        words = normalize_message(re.sub(r"^(cannot import name \S+) from .*", r"\1", self.message))
        culprit = self._culprit()
        if self.kind in _GENERIC_TYPES or not words:
            # `python -c` can hold several assertions in one line.
            return (*culprit.place, words if self.kind == "AssertionError" and culprit.path == "<string>" else [])
        return (words, culprit.function) if "nonetype" in words else (words,)


def tracebacks(lines: Sequence[str]) -> Iterator[Traceback]:
    """In order, without those that Python itself ignored."""
    frames: list[PythonFrame] = []
    start, ignored = 0, False
    for index, raw in enumerate(lines):
        line = _GROUP_MARGIN.sub("", raw)
        if frame := _frame(line):
            start = start if frames else index
            frames.append(frame)
        elif line[:1].isspace():
            if frames and not frames[-1].source:
                frames[-1] = structs.replace(frames[-1], source=line.strip())
        else:
            if frames and not ignored and (raised := _EXCEPTION.fullmatch(line)):
                yield Traceback(raised[1], raised[2] or "", frames[::-1], start)
            frames = []
            ignored = line.startswith("Exception ignored") or (ignored and line.startswith("Traceback"))


def stack_at_crash(lines: Sequence[str]) -> list[PythonFrame]:
    """The crashing thread's frames as faulthandler prints them, innermost first."""
    for index, line in enumerate(lines):
        if line.startswith(("Current thread ", "Stack (most recent call first)")):
            indented = takewhile(lambda text: text.startswith(" "), islice(lines, index + 1, None))
            return [frame for text in indented if (frame := _frame(text))]
    return []


def fatal_error(lines: Sequence[str]) -> str | None:
    """Why the interpreter aborted, without the function before and the advice after, which vary by version."""
    for line in lines:
        _, found, message = line.partition("Fatal Python error: ")
        if found and not message.startswith(_SIGNAL_NAMES):
            return re.sub(r"^\w+: ", "", message).partition(": ")[0]
    return None


def shown(frames: Sequence[PythonFrame]) -> list[str]:
    own = (frame for frame in frames if not frame.path.startswith("<frozen importlib"))
    return [f"{frame.function} ({frame.short_path}:{frame.line})" for frame in islice(own, MAX_FRAMES)]


def _frame(line: str) -> PythonFrame | None:
    match = _FRAME.fullmatch(line)
    return PythonFrame(match[1], int(match[2]), match[3] or "<module>") if match else None
