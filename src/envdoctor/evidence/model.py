"""What the supervisor recorded about one step, and how that step is classified."""

from msgspec import Struct

from envdoctor.outcome import Outcome

# How many frames of a crash keep their library and size, and so how many levels of inlining are recognized.
MAX_SYMBOLS = 12


class Frame(Struct, frozen=True):
    """One frame of a native stack.

    `function` is demangled and includes its arguments. It is None if no symbol covers the address.
    """

    function: str | None
    library: str
    # The size of the function's code, in bytes.
    size: int = 0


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
    # By the groups of the step's `collect`. The group "pytest" has the record of its tests.
    files: dict[str, list[OutputFile]] = {}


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


class ErrorMatch(Struct, frozen=True):
    """An error found in a program's output. `identity` is the part that goes into a signature."""

    text: str
    identity: tuple[object, ...] = ()
    frames: list[str] = []
    python_frames: list[str] = []
