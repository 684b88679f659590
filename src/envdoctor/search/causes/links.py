"""Work out which differences must move together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from envdoctor.search.causes.model import OTHER, End, Link
from envdoctor.state import Key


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
                    group = sorted(
                        (other for other in needs[needed] if needed in needs[other]), key=position.__getitem__
                    )
                    groups.append(group)
                    placed.update(group)
        return groups

    def find_leader(self, group: Sequence[Key]) -> Key:
        """Return the first member of a group that no other member requires. Python leads a group that it is in."""
        for key in group:
            if key.kind == "python":
                return key
        for key in group:
            if self._dependents[key].isdisjoint(group):
                return key
        return group[0]
