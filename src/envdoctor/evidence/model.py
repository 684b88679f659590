"""What the supervisor recorded about one step, and how that step is classified."""

import re

from msgspec import Struct, structs

from envdoctor.evidence.signatures import format_summary, normalize_message
from envdoctor.outcome import Outcome
from envdoctor.results.failures import ErrorParts, StackFrame, ThreadStack
from envdoctor.results.model import CellResult
from envdoctor.supervisor.installed import PipRecord

# How many frames of a crash keep their library and size, and so how many levels of inlining are recognized.
MAX_SYMBOLS = 12


class Frame(Struct, frozen=True):
    """One frame of a stack.

    `function` is demangled and includes its arguments. It is None if no symbol covers the address.
    """

    function: str | None
    library: str
    # The size of the function's code, in bytes.
    size: int = 0
    file: str | None = None
    line: int | None = None
    # The functions that were inlined at this address, innermost first.
    inlined: list["Frame"] = []
    # For a frame that was read from the output, and so has no library: it belongs to the language's runtime.
    runtime: bool = False
    # For a frame of a Python traceback: the line of code, if it was printed.
    source: str = ""


class Source(Struct, frozen=True):
    """A line of one of the repro's own files. `loop` is the first line of the outermost Python loop around it."""

    file: str
    text: str
    loop: str = ""


class Thread(Struct, frozen=True):
    """A thread or an asyncio task at the deadline. The states are those of the supervisor's `Activity`."""

    name: str
    id: int = 0
    state: str = "task"
    # Whether it ran at all just before the deadline.
    has_run: bool = False
    frames: list[Frame] = []
    python_frames: list[Frame] = []
    # How many of the innermost calls (Python's, if it has any) returned while it was watched. None if it was not.
    returned: int | None = None


class Process(Struct, frozen=True):
    """A process at the deadline. With `partial`, there were too many threads or processes to list."""

    pid: int
    parent: int
    program: str
    threads: list[Thread]
    tasks: list[Thread] = []
    partial: bool = False


class Crash(Struct, frozen=True):
    """A process that was killed by a crash signal. `frames` is its stack at the first signal, innermost first."""

    signal: str
    program: str | None = None
    frames: list[Frame] = []
    # For SIGBUS: whether /dev/shm had no room left.
    shm_full: bool = False


class OutputFile(Struct, frozen=True):
    """A file that a step wrote. `content` is None if it is over the limit, or cannot be read."""

    name: str
    content: bytes | None


class StepResult(Struct, frozen=True):
    """What the supervisor recorded while it ran one command."""

    # As a shell gives it: 128 + N for signal N.
    exit: int
    seconds: float = 0
    # `output` is stdout and stderr together, up to a size limit. `stderr` is the last 64 KiB of stderr alone.
    output: str = ""
    stderr: str = ""
    # Whether the `output` pattern matched; None where there is none.
    matched: bool | None = None
    timed_out: bool = False
    oom_killed: bool = False
    # The least free space that the working folder had during the step.
    free_bytes: int = 1 << 62
    traced: bool = False
    # Whether it had no route to any other machine.
    offline: bool = False
    # Whether it failed, and names a script that cannot run because its lines end in CRLF.
    crlf_script: bool = False
    # The crashes, earliest first. Without tracing, only a crash of the shell itself is listed.
    deaths: list[Crash] = []
    # The name of a debugger or sanitizer that ran under the tracer, although it needs ptrace for itself.
    ptrace_user: str | None = None
    # After a timeout: the processes, parents first.
    processes: list[Process] = []
    # For the stacks and the output of a failure: source lines by "file:line", and packages by a library's path.
    sources: dict[str, Source] = {}
    owners: dict[str, str] = {}
    # By the groups of the step's `collect`. The group "pytest" has the record of its tests.
    files: dict[str, list[OutputFile]] = {}
    # For a step with `list_opened`: the absolute paths that it tried to read or to run, in order.
    opened: list[str] = []
    # For a step with `list_packages`.
    installed: dict[str, PipRecord] = {}


class Classification(Struct, frozen=True):
    """The outcome of a step, with the details that describe and identify a failure."""

    outcome: Outcome
    summary: str = ""
    signature: str | None = None
    signal: str | None = None
    process: str | None = None
    frames: list[str] = []
    python_frames: list[str] = []
    signature_v1: str | None = None
    symbols: list[tuple[str, int]] = []
    stack: list[StackFrame] = []
    python_stack: list[StackFrame] = []
    threads: list[ThreadStack] = []
    exceptions: list[str] = []
    error: ErrorParts | None = None

    @classmethod
    def of(cls, cell: CellResult) -> "Classification":
        """Return the classification that a cell has stored."""
        return cls(**{name: getattr(cell, name) for name in cls.__struct_fields__})


class ErrorMatch(Struct, frozen=True):
    """An error found in a program's output. `identity` is the part that goes into a signature."""

    text: str
    identity: tuple[object, ...] = ()
    frames: list[str] = []
    python_frames: list[str] = []
    stack: list[Frame] = []
    python_stack: list[Frame] = []
    # The exception and its causes, outermost first, if it has a cause.
    exceptions: list[str] = []
    # None if `text` is just the program's own words.
    parts: ErrorParts | None = None
    # The index of the line after the report, if a later error may replace it.
    end: int = 0

    @classmethod
    def of_message(cls, text: str) -> "ErrorMatch":
        """Return an error that its words identify."""
        return cls(text, (normalize_message(text),))

    def store_parts(self) -> ErrorParts:
        """Return the parts, with a message that is no longer than a summary."""
        parts = self.parts or ErrorParts(message=self.text)
        return structs.replace(parts, message=re.sub(r"\S*…$", "", format_summary(parts.message)))
