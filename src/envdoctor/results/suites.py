"""The stored form of a cell's tests, and of the list that names each of them."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from envdoctor.matrix.recipe import Record
from envdoctor.outcome import Outcome
from envdoctor.results.failures import ErrorParts

# Relative to the matrix's folder, and named by content.
LogPath = Annotated[str, Meta(pattern=r"\Alogs/[0-9a-zA-Z_-]+\.txt\Z")]

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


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
