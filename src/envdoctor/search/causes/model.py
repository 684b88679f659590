"""What a search for causes is given, what must move together in it, and what it finds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from envdoctor.evidence.model import Classification
from envdoctor.state import OTHER, PYTHON, Difference, Edits, End, Key, State

Verdict = Literal["found", "same", "unreproducible", "inconclusive", "passes", "not-found"]
# The releases between two versions, starting at the good one, and then the yanked ones.
Releases = tuple[list[str], list[str]]


class NotProved(Exception):
    """A search has found no cause that it can prove."""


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
    # It returns None if the releases are not known, or cannot be tried. Without a bad version, it gives all newer ones.
    list_releases: Callable[[Difference], Releases | None] = lambda _: None
    # Other names under which a difference may appear in a log, such as a package's modules.
    aliases: Mapping[Key, Sequence[str]] = {}
    # The real environment of each end that has one, where `good` or `bad` is only rebuilt from it.
    real: Mapping[End, State] = {}
    # Returns the differences that a run's opened files belong to.
    find_used: Callable[[Sequence[str]], set[Key]] = lambda _: set()
    # Differences that other ones explain, such as a variable that names a folder. They are blamed last.
    vague: frozenset[Key] = frozenset()
    # Where the ends are two machines, or share little: returns whether a state can be set up.
    can_try: Callable[[State], bool] | None = None
    # Whether to search by undoing differences on the bad side, before applying them to the good side.
    starts_from_bad: bool = False

    def list_names(self, keys: Iterable[Key]) -> list[str]:
        """Return every name under which these differences may appear in a log."""
        return [name for key in keys for name in (key.name, *self.aliases.get(key, ()))]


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
    # What the changes take along to the bad side.
    needs: list[Key]
    # The values that undo it on the bad side, with those of what must move too.
    undo: Edits
    # The good side with only this cause, and its failure. With `on_good`, the bad side with only this cause.
    state: State
    failure: Classification
    # Whether that is how the bad side fails, once the causes before this one are undone.
    fails_alike: bool
    # Whether the bad side passes with every cause undone. None if that could not be tried.
    fixes_bad: bool | None = None
    # How many runs it rests on, if they are too few to rule out chance.
    few_runs: int | None = None
    # For a cause that was found on the bad side: the good side with only this cause, and whether that fails.
    on_good: State | None = None
    breaks_good: bool = True
    # The pip packages that require what the fix replaces, and that the installer may move for it.
    dependents: list[str] = []
    # Other releases with which the bad side passes too, and which the fix takes in place of `undo`.
    instead: Edits = {}

    @property
    def undone_with(self) -> list[Key]:
        """Return what undoing the changes takes along."""
        return [key for key in self.undo if key not in self.keys]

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


class Companions:
    """Answers what a change takes along, by the packages' metadata."""

    def __init__(self, links: Iterable[Link]) -> None:
        # For each end: if a thing moves to that end, these must move too.
        self._follow: dict[End, dict[Key, list[Key]]] = {"good": defaultdict(list), "bad": defaultdict(list)}
        self._dependents: dict[Key, set[Key]] = defaultdict(set)
        for link in links:
            self._follow[link.end][link.package].append(link.dependency)
            self._follow[OTHER[link.end]][link.dependency].append(link.package)
            self._dependents[link.dependency].add(link.package)

    def take_along(self, keys: Iterable[Key], end: End = "bad") -> list[Key]:
        """Return the keys, and then all that must move to `end` with them."""
        found = dict.fromkeys(keys)
        queue = list(found)
        for key in queue:
            for companion in self._follow[end].get(key, ()):
                if companion not in found:
                    found[companion] = None
                    queue.append(companion)
        return queue

    def group(self, keys: Sequence[Key]) -> list[list[Key]]:
        """Split the keys into groups that can only move as one. Keep their order, but put what a group needs first."""
        position = {key: number for number, key in enumerate(keys)}
        needs = {key: set(self.take_along([key])) & position.keys() for key in keys}
        groups = []
        placed: set[Key] = set()
        for key in keys:
            for needed in sorted(needs[key] - placed, key=lambda other: (len(needs[other]), position[other])):
                if needed not in placed:
                    group = [other for other in needs[needed] if needed in needs[other]]
                    groups.append(sorted(group, key=position.__getitem__))
                    placed.update(group)
        return groups

    def find_leader(self, group: Sequence[Key]) -> Key:
        """Return the first member of a group that no other member requires. Python leads a group that it is in."""
        if PYTHON in group:
            return PYTHON
        return next((key for key in group if self._dependents[key].isdisjoint(group)), group[0])
