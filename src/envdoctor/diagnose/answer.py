"""What a diagnosis found."""

from typing import Literal

from msgspec import Struct

from envdoctor.diagnose.model import Difference, Key, Mix
from envdoctor.evidence.model import Classification

Verdict = Literal["found", "same", "unreproducible", "inconclusive"]
EXIT_CODES: dict[Verdict, int] = {"found": 0, "same": 1, "unreproducible": 3, "inconclusive": 3}


class Change(Struct, frozen=True):
    """A difference that is part of a cause, and the releases between which it broke."""

    difference: Difference
    last_good: str | None = None
    first_bad: str | None = None
    # The releases between those two. None of them could be tested.
    untested: list[str] = []
    # Yanked releases between those two, which are not tried.
    yanked: list[str] = []


class Cause(Struct, frozen=True):
    """The smallest set of changes that breaks the good side."""

    changes: list[Change]
    # What the changes take along to the bad side, and what undoing them takes back to the good side.
    needs: list[Key]
    undone_with: list[Key]
    # The good side with only this cause, and how it fails.
    mix: Mix
    failure: Classification
    # Whether that is how the bad side fails, once the causes before this one are undone.
    fails_alike: bool
    # Whether the bad side passes with every cause undone. None if that could not be tried.
    fixes_bad: bool | None = None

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
    undone: Mix | None = None
    notes: list[str] = []
    # How many runs it took to believe a pass.
    attempts_needed: int = 1
