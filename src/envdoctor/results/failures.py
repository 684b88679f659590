"""The stored parts of a failure: its error, its stacks and its threads."""

from msgspec import Struct
from msgspec.structs import astuple

from envdoctor.matrix.recipe import Record
from envdoctor.privacy.redaction import redact


class StackFrame(Struct, frozen=True, omit_defaults=True):
    """One call in a stack. The first four fields are always stored, as None where they are not known."""

    function: str | None
    file: str | None
    line: int | None
    library: str | None
    # The text of the line, if the file is the repro's own.
    source: str = ""
    # What installed a library that has no debug information, such as "zlib1g 1:1.2.13.dfsg-1 (apt)".
    package: str = ""
    # The compiler put this function's code inside the next frame's.
    inlined: bool = False
    # It belongs to a language's runtime or standard library.
    runtime: bool = False


class ThreadStack(Struct, frozen=True, omit_defaults=True):
    """A thread or an asyncio task at the deadline. `count` is how many have this name, state and stack."""

    process: str
    pid: int
    name: str
    state: str
    stack: list[StackFrame] = []
    python_stack: list[StackFrame] = []
    count: int = 1


EXIT = "exit"


class ErrorParts(Record, frozen=True):
    """What a failure said, and where. A part that it does not have is empty."""

    # An exception's type, or EXIT for a program that only printed something and exited.
    type: str = ""
    # The program's own words.
    message: str = ""
    # FILE:LINE
    place: str = ""
    # The name of the test that failed.
    test: str = ""
    # What envdoctor adds to explain it.
    hint: str = ""

    def redact(self) -> "ErrorParts":
        """Return the parts as they may be shown."""
        return ErrorParts(*map(redact, astuple(self)))
