"""What a search for causes is given, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from envdoctor.evidence.model import Classification
from envdoctor.state import Difference, Key, State

End = Literal["good", "bad"]
ENDS: tuple[End, End] = ("good", "bad")
OTHER: dict[End, End] = {"good": "bad", "bad": "good"}
Verdict = Literal["found", "same", "unreproducible", "inconclusive"]
# The releases between two versions, starting at the good one, and then the yanked ones.
Releases = tuple[list[str], list[str]]


class Link(Struct, frozen=True):
    """By its metadata, `package` cannot be at this end's version unless `dependency` is too."""

    end: End
    package: Key
    dependency: Key


class Problem(Struct, frozen=True):
    """What there is to search."""

    good: State
    bad: State
    links: list[Link] = []
    # It returns None if the releases are not known, or cannot be tried.
    list_releases: Callable[[Difference], Releases | None] = lambda _: None
    # Other names under which a difference may appear in a log, such as a package's modules.
    aliases: Mapping[Key, Sequence[str]] = {}
    # The real environment of each end that has one, where `good` or `bad` is only rebuilt from it.
    real: Mapping[End, State] = {}


class Culprit(Struct, frozen=True):
    """A difference that is part of a cause, and the releases between which it broke."""

    difference: Difference
    last_good: str | None = None
    first_bad: str | None = None
    # The releases between those two. None of them could be tested.
    untested: list[str] = []
    # Yanked releases between those two, which are not tried.
    yanked: list[str] = []
    # If `first_bad` fails in another way: the releases between which the error becomes the cause's.
    error_changes: tuple[str, str] | None = None


class Cause(Struct, frozen=True):
    """The smallest set of changes that breaks the good side."""

    changes: list[Culprit]
    # What the changes take along to the bad side, and what undoing them takes back to the good side.
    needs: list[Key]
    undone_with: list[Key]
    # The good side with only this cause, and how it fails.
    state: State
    failure: Classification
    # Whether that is how the bad side fails, once the causes before this one are undone.
    fails_alike: bool
    # Whether the bad side passes with every cause undone. None if that could not be tried.
    fixes_bad: bool | None = None
    # How many runs it rests on, if they are too few to rule out chance.
    few_runs: int | None = None

    @property
    def keys(self) -> list[Key]:
        """Return the keys of the changes."""
        return [change.difference.key for change in self.changes]


class Conclusion(Struct, frozen=True):
    """The result of a search. `reason` explains any verdict but `found`."""

    verdict: Verdict
    reason: str = ""
    causes: list[Cause] = []
    # The bad side with every cause undone.
    undone: State | None = None
    notes: list[str] = []
    # Whether what was rebuilt differs from the real environment in a way that matters, or may.
    doubts_rebuild: bool = False
