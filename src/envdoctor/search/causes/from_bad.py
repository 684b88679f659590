"""Find causes by undoing differences on the bad side, until it passes.

This needs no mix on the good side to work, which matters where the sides are two machines. A difference may make things
worse when it is undone, so the likely ones are tried first, and alone.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from envdoctor.search.boundary import find_boundary
from envdoctor.search.causes import hints
from envdoctor.search.causes.model import Cause, Companions, Conclusion, Culprit, NotProved, Problem
from envdoctor.search.causes.releases import bisect_releases, list_span
from envdoctor.search.oracle import Answer, Oracle
from envdoctor.state import Difference, Key, State, list_differences

_MAX_TRIED_ALONE = 24


class SearchFromBad:
    """One pass over a problem."""

    def __init__(self, problem: Problem, oracle: Oracle) -> None:
        self._problem = problem
        self._oracle = oracle
        self._companions = Companions(problem.links)
        self._differences = {difference.key: difference for difference in list_differences(problem.good, problem.bad)}

    def run(self) -> Conclusion:
        """Return the fewest differences that the bad side passes without. Raise NotProved if none are found."""
        enough = next(filter(self._passes_without, self._list_guesses()), None)
        if enough is None:
            raise NotProved
        keys = self._narrow(enough)
        undone = self._undo(keys)
        causes = [self._make_cause(key, [other for other in keys if other != key]) for key in keys]
        # What neither breaks the good side nor gives the bad side's failure is only needed by one that does.
        first, is_same = self._oracle.measure(self._problem.bad).classification, self._oracle.is_same_failure
        proved = [cause for cause in causes if cause.breaks_good or is_same(cause.failure, first)] or causes
        along = {key: value for cause in causes if cause not in proved for key, value in cause.undo.items()}
        proved[-1] = replace(proved[-1], undo={**proved[-1].undo, **along})
        proved = [self._find_releases(cause, undone) for cause in proved]
        return Conclusion("found", "", proved, undone)

    def _list_guesses(self) -> Iterator[list[Key]]:
        """Yield more and more of the likeliest differences, and then single ones."""
        weights = hints.weigh_differences(self._problem, self._oracle.measure(self._problem.bad), self._oracle)
        ordered = sorted(self._differences.values(), key=lambda each: -weights[each.key] / _rate_risk(each))
        usable: list[Key] = []
        for difference in ordered:
            if self._problem.can_try and self._problem.can_try(self._undo([difference.key])):
                usable.append(difference.key)
                if len(usable).bit_count() == 1:
                    yield list(usable)
        yield usable
        yield from ([key] for key in usable[:_MAX_TRIED_ALONE])

    def _narrow(self, keys: list[Key]) -> list[Key]:
        """Return a few of the keys that are enough, given that all of them are."""
        needed: list[Key] = []
        while keys and not self._passes_without(needed):
            _, count = find_boundary(0, len(keys), lambda count: not self._passes_without(needed + keys[:count]))  # noqa: B023
            needed.append(keys[count - 1])
            keys = keys[: count - 1]
        for key in list(needed):
            if self._passes_without(other for other in needed if other != key):
                needed.remove(key)
        return needed[::-1]

    def _make_cause(self, key: Key, others: list[Key]) -> Cause:
        """Describe one needed difference, and try it on the good side too."""
        good, bad = self._problem.good, self._problem.bad
        state = self._undo(others)
        if not self._oracle.measure(state).failed:
            raise NotProved
        failure = self._oracle.measure(state).classification
        moved = self._companions.take_along([key])
        applied = good.edit({each: bad.get(each) for each in moved})
        return Cause(
            changes=[Culprit(self._differences[key])],
            needs=moved[1:],
            undo={each: good.get(each) for each in self._companions.take_along([key], "good")},
            state=state,
            failure=failure,
            fails_alike=self._oracle.ask(applied, failure) is Answer.SAME_FAILURE,
            fixes_bad=True,
            breaks_good=self._oracle.measure(applied).failed,
            on_good=applied,
        )

    def _find_releases(self, cause: Cause, undone: State) -> Cause:
        [change] = cause.changes
        span = list_span(self._problem, change.difference, cause.state)
        if span and not cause.undone_with:
            change = bisect_releases(change.difference, span, cause.failure, self._oracle)
            undone = cause.state.edit({change.difference.key: change.last_good})
        return replace(cause, changes=[change], few_runs=self._oracle.confirm(cause.state, [undone]))

    def _passes_without(self, keys: Iterable[Key]) -> bool:
        return self._oracle.measure(self._undo(keys)).passed

    def _undo(self, keys: Iterable[Key]) -> State:
        moved = self._companions.take_along(keys, "good")
        return self._problem.bad.edit({key: self._problem.good.get(key) for key in moved})


def _rate_risk(difference: Difference) -> float:
    """Return how likely undoing a difference is to break something else. Another machine's binary often does."""
    return 10 if difference.kind in ("library", "program", "python") and difference.bad else 1
