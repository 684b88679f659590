"""The stored parts of a failure: its error, its stacks, its threads, and the tests around it."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple

from envdoctor.matrix.recipe import Record
from envdoctor.outcome import Outcome
from envdoctor.privacy.redaction import redact

# Relative to the matrix's folder, and named by content.
LogPath = Annotated[str, Meta(pattern=r"\Alogs/[0-9a-zA-Z_-]+\.txt\Z")]

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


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


class FailedTest(Record, frozen=True):
    """A test that failed. With another `outcome`, it was running when the suite crashed or was stopped."""

    name: str
    summary: str
    signature: str
    outcome: Outcome = Outcome.FAIL
    # The `expect` entry that names it, as an index into Results.expectations.
    expectation: int | None = None
    error: ErrorParts | None = None


class SuiteResult(Struct, frozen=True):
    """The tests of one attempt. An error in a fixture or in collecting counts as a failed test."""

    passed: int
    failed: int
    skipped: int
    failures: list[FailedTest]
    # False if the suite ended before it had run every test.
    complete: bool = True
    # The list of all tests; see `format_listing`. None if only the failed ones are known by name.
    log: LogPath | None = None

    @property
    def failure_signatures(self) -> list[str]:
        """Return the signature of each distinct way in which tests failed."""
        return list(dict.fromkeys(test.signature for test in self.failures if test.outcome is Outcome.FAIL))


def format_listing(states: Mapping[str, str]) -> str:
    """Return a line for each test: "passed", "failed" or "skipped", a space, and its name."""
    return "".join(f"{state} {name}\n" for name, state in states.items())


def parse_listing(text: str) -> dict[str, str]:
    """Return the state of each test in a listing, by name."""
    states = {}
    for line in text.split("\n"):
        state, _, name = line.partition(" ")
        if state in (PASSED, FAILED, SKIPPED):
            states[name] = state
    return states
