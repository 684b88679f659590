"""What the supervisor saw of one step, and what is concluded from it."""

from msgspec import Struct

from envdoctor.outcome import Outcome


class Frame(Struct, frozen=True):
    """`function` is demangled, with its arguments, and None where no symbol covers the address."""

    function: str | None
    library: str


class Crash(Struct, frozen=True):
    """A process that a crash signal killed. Frames are innermost first, from where the signal first struck."""

    signal: str
    program: str | None = None
    frames: list[Frame] = []


class StepResult(Struct, frozen=True):
    # As a shell gives it: 128 + N for signal N.
    exit: int
    seconds: float = 0
    # Both streams as they arrived, capped; and the last 64 KiB of stderr alone.
    output: str = ""
    stderr: str = ""
    # Whether the `output` pattern matched; None where there is none.
    matched: bool | None = None
    timed_out: bool = False
    oom_killed: bool = False
    # The least free space that the working folder had during the step.
    free_bytes: int = 1 << 62
    traced: bool = False
    # In order. Untraced, only the shell's own death is here.
    deaths: list[Crash] = []


class Classification(Struct, frozen=True):
    outcome: Outcome
    summary: str = ""
    signature: str | None = None
    signal: str | None = None
    process: str | None = None
    frames: list[str] = []
    python_frames: list[str] = []


class ErrorMatch(Struct, frozen=True):
    """An error found in a program's output. `identity` is the part that goes into a signature."""

    text: str
    identity: tuple[object, ...] = ()
    frames: list[str] = []
    python_frames: list[str] = []
