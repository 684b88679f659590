"""Find and prove the causes among the differences. Nothing here runs a command or reads a file.

For each cause, the changes are put in order: the likely ones first, and each after what it needs. Bisection finds the
first change with which the good side fails as the bad side does. If that change alone is not enough, the changes
before it are bisected again, with it applied. The cause is then undone on the bad side, and if that still fails, the
search goes on for the next one.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from envdoctor.search.boundary import find_boundary
from envdoctor.search.causes import hints
from envdoctor.search.causes.ends import check_ends
from envdoctor.search.causes.links import Companions
from envdoctor.search.causes.model import Cause, Conclusion, Culprit, Problem
from envdoctor.search.causes.releases import ReleaseRange, bisect_releases, find_own_span
from envdoctor.search.oracle import Answer, Oracle
from envdoctor.search.runs import Run
from envdoctor.state import PYTHON, Key, State, list_differences
from envdoctor.util.package_syntax import PACKAGE_SYNTAX

# How many of the packages that can only move with Python are tried in other releases.
_MAX_TIED = 3
_OUT_OF_REACH = "No mix of the differences fails as the bad side does. Something differs that no trial can apply."


class _NotProved(Exception):
    """The search cannot go on. The text says why."""


def find_causes(
    problem: Problem, oracle: Oracle, on_suspects: Callable[[list[Key]], None] = lambda _: None
) -> Conclusion:
    """Confirm both ends, and find every cause. `on_suspects` is told which differences are still suspected."""
    try:
        return oracle.solve(lambda: _Search(problem, oracle, on_suspects).run())
    except _NotProved as reason:
        return Conclusion("inconclusive", str(reason))


class _Search:
    """One pass over a problem. It asks the same questions each time, until an answer changes."""

    def __init__(self, problem: Problem, oracle: Oracle, on_suspects: Callable[[list[Key]], None]) -> None:
        self._problem = problem
        self._oracle = oracle
        self._on_suspects = on_suspects
        self._differences = {difference.key: difference for difference in list_differences(problem.good, problem.bad)}
        self._companions = Companions(problem.links)
        self._causes: list[Cause] = []
        # For a change that breaks only together with others: the passing state that has only those.
        self._states_without: dict[Key, State] = {}
        # For a package that can only move with Python: the releases that show its own part.
        self._spans: dict[Key, ReleaseRange] = {}
        self._notes: list[str] = []

    def run(self) -> Conclusion:
        self._on_suspects(list(self._differences))
        conclusion = check_ends(self._oracle, self._problem)
        if conclusion:
            return conclusion
        while True:
            rest = self._oracle.measure(self._undo(self._causes))
            if not rest.failed:
                break
            self._add_cause(rest)
        is_fixed = rest.passed
        if is_fixed:
            self._drop_needless_causes()
        self._on_suspects(_flatten(cause.keys for cause in self._causes))
        causes = [
            replace(cause, fixes_bad=is_fixed or None, few_runs=self._oracle.confirm(cause.state, passing))
            for cause, passing in list(map(self._find_releases, self._causes))
        ]
        notes = self._notes
        if not is_fixed:
            notes.append(f"The bad side could not be tried with the cause undone: {rest.classification.summary}")
        return Conclusion("found", "", causes, self._undo(causes), notes)

    def _add_cause(self, failure: Run) -> None:
        """Find what makes the bad side fail in this way, now that the known causes are undone."""
        undone = self._undo(self._causes)
        self._oracle.expect(undone)
        candidates = [key for key, difference in self._differences.items() if undone.get(key) != difference.good]
        weights = self._weigh(failure)
        candidates.sort(key=lambda key: -weights[key])
        if not candidates or self._ask(candidates, failure) is not Answer.SAME_FAILURE:
            raise _NotProved(_OUT_OF_REACH)
        groups = self._narrow(self._companions.group(candidates), weights, failure)
        cause = self._make_cause(groups, failure)
        for number, earlier in enumerate(self._causes):
            if self._was_left_behind(earlier, failure):
                self._causes[number] = replace(
                    earlier, undone_with=earlier.undone_with + cause.keys + cause.undone_with
                )
                return
        self._causes.append(cause)

    def _weigh(self, failure: Run) -> dict[Key, float]:
        used = self._oracle.runs[self._problem.good][0].used | self._oracle.runs[self._problem.bad][0].used
        return hints.weigh_differences(self._differences.values(), failure, used, self._problem.aliases)

    def _narrow(self, groups: list[list[Key]], weights: dict[Key, float], failure: Run) -> list[list[Key]]:
        """Return a few of the groups that give the failure, given that all of them together do."""
        found: list[list[Key]] = []
        while True:
            number = self._find_last_needed(groups, _flatten(found), weights, failure)
            found.append(groups[number])
            # What a group takes along is applied with it, and needs no search.
            applied = self._companions.take_along(_flatten(found))
            groups = [group for group in groups[:number] if group[0] not in applied]
            if not groups or self._ask(applied, failure) is Answer.SAME_FAILURE:
                return found

    def _find_last_needed(
        self, groups: list[list[Key]], fixed: list[Key], weights: dict[Key, float], failure: Run
    ) -> int:
        """Return the index of the group with which the failure appears, as the groups are applied in order."""
        known = _flatten(cause.keys for cause in self._causes)
        suspects = range(len(groups))

        def lacks_failure_with_first(count: int) -> bool:
            nonlocal suspects
            answer = self._ask(fixed + _flatten(groups[:count]), failure)
            if answer is Answer.SAME_FAILURE:
                suspects = range(count)
            elif answer is Answer.PASSES:
                suspects = range(count, suspects.stop)
            self._on_suspects(known + fixed + _flatten(groups[number] for number in suspects))
            return answer is not Answer.SAME_FAILURE

        group_weights = [max(weights[key] for key in group) for group in groups]
        _, count = find_boundary(0, len(groups), lacks_failure_with_first, group_weights)
        return count - 1

    def _drop_needless_groups(self, groups: list[list[Key]], failure: Run) -> tuple[list[list[Key]], Run]:
        """Return the groups that a failure needs, and that failure."""
        others = []
        for group in reversed(groups):
            rest = [other for other in groups if other is not group]
            answer = self._ask(_flatten(rest), failure)
            if answer is Answer.SAME_FAILURE:
                return self._drop_needless_groups(rest, failure)
            others.append((answer, rest))
        if all(answer is not Answer.PASSES for answer, _ in others):
            # Independent causes may give a third failure together. Follow one of them.
            for answer, rest in others:
                result = self._oracle.measure(self._apply(_flatten(rest)))
                if answer is Answer.OTHER_FAILURE and not hints.lacks_dependency(result):
                    return self._drop_needless_groups(rest, result)
        return groups, failure

    def _make_cause(self, groups: list[list[Key]], wanted: Run) -> Cause:
        """Reduce groups that give a failure, and tell the causes among them from their companions."""
        groups, failure = self._drop_needless_groups(groups, wanted)
        # Without a companion the state is broken in another way. Without a cause it passes.
        blamed = []
        for group in groups:
            rest = [key for key in _flatten(groups) if key not in group]
            if self._ask(rest, failure) is Answer.PASSES:
                blamed.append(group)
                self._states_without |= dict.fromkeys(group if rest else (), self._apply(rest))
        state = self._apply(_flatten(groups))
        keys = []
        for group in blamed or groups:
            key, state = self._pick_member(group, state, failure)
            keys.append(key)
        if self._oracle.ask(state, failure.classification) is not Answer.SAME_FAILURE:
            raise _NotProved(_OUT_OF_REACH)
        return Cause(
            changes=[Culprit(self._differences[key]) for key in sorted(keys)],
            needs=sorted(key for key in self._problem.good.list_edits(state) if key not in keys),
            undone_with=self._companions.take_along(keys, "good")[len(keys) :],
            state=state,
            failure=self._oracle.measure(state).classification,
            fails_alike=failure is wanted,
        )

    def _pick_member(self, group: list[Key], state: State, failure: Run) -> tuple[Key, State]:
        """Return the member of a group that is to blame, and the state without the members that are not needed.

        The leader pins the others, but the fault may be in one of them. So it is left out, against its metadata.
        """
        while True:
            leader = self._companions.find_leader(group)
            group = [key for key in group if key != leader]
            smaller = self._revert(state, [leader])
            answer = self._oracle.ask(smaller, failure.classification) if group else None
            if answer is Answer.UNKNOWN and leader == PYTHON:
                return self._pick_python_or_package(group, state, failure), state
            if answer is not Answer.SAME_FAILURE:
                return leader, state
            state = smaller

    def _pick_python_or_package(self, packages: list[Key], state: State, failure: Run) -> Key:
        """Return a package that can only move with Python if its other releases show its guilt, and else Python."""
        without = self._revert(state, self._companions.take_along([PYTHON]))
        weights = self._weigh(failure)
        for key in sorted(packages, key=lambda key: -weights[key])[:_MAX_TIED]:
            span = self._list_span(key, state)
            own = span and find_own_span(self._differences[key], span, without, failure.classification, self._oracle)
            if own:
                self._spans[key] = own
                return key
        names = ", ".join(key.name for key in packages)
        self._notes.append(f"Python could not be changed without these, so they are not cleared: {names}.")
        return PYTHON

    def _list_span(self, key: Key, state: State) -> ReleaseRange | None:
        """Return all releases from the good version to the bad one, or None if they are not known."""
        difference = self._differences[key]
        has_releases = key.kind in ("python", "pip", "conda") and difference.good and difference.bad
        found = self._problem.list_releases(difference) if has_releases else None
        return ReleaseRange(state, [str(difference.good), *found[0], str(difference.bad)], found[1]) if found else None

    def _was_left_behind(self, cause: Cause, failure: Run) -> bool:
        """Return whether a failure only shows that something needs the cause's new version, without saying so."""
        is_package = all(key.kind in PACKAGE_SYNTAX for key in cause.keys)
        return (
            is_package
            and hints.lacks_dependency(failure)
            and hints.is_named_in_message(failure, self._list_names(cause))
        )

    def _drop_needless_causes(self) -> None:
        """Drop a cause that breaks the good side but does no harm on the bad side. The last one is known to do harm."""
        for cause in self._causes[:-1]:
            others = [other for other in self._causes if other is not cause]
            state = self._undo(others)
            # Its own failure on the bad side shows that it does harm there.
            if cause is self._causes[0] and not self._shares_failure(cause, others):
                continue
            if self._oracle.measure(state).passed:
                self._causes = others

    def _shares_failure(self, cause: Cause, others: list[Cause]) -> bool:
        is_same = self._oracle.is_same_failure
        return not cause.fails_alike or any(is_same(cause.failure, other.failure) for other in others)

    def _find_releases(self, cause: Cause) -> tuple[Cause, list[State]]:
        """Find the releases in which a cause appeared. Also return the states that show each change to be needed."""
        changes, passing = [], []
        for change in cause.changes:
            key = change.difference.key
            span = self._spans.get(key) or self._list_span(key, cause.state)
            if span:
                change = bisect_releases(change.difference, span, cause.failure, self._oracle)
            changes.append(change)
            if span and change.last_good != change.difference.good:
                passing.append(span.state.edit({key: change.last_good}))
            else:
                passing.append(self._states_without.get(key, self._problem.good))
            self._oracle.expect(passing[-1])
        return replace(cause, changes=changes), passing

    def _list_names(self, cause: Cause) -> list[str]:
        return [name for key in cause.keys for name in (key.name, *self._problem.aliases.get(key, ()))]

    def _ask(self, keys: Iterable[Key], failure: Run) -> Answer:
        state = self._apply(keys)
        undone = self._undo(self._causes)
        # The same state has been run from the bad side.
        if not state.list_edits(undone) and len(state.list_edits(self._problem.good)) > 1:
            state = undone
        return self._oracle.ask(state, failure.classification)

    def _apply(self, keys: Iterable[Key]) -> State:
        """Return the good side with these changes and their companions."""
        return self._problem.good.edit({key: self._differences[key].bad for key in self._companions.take_along(keys)})

    def _undo(self, causes: list[Cause]) -> State:
        """Return the bad side with these causes undone."""
        return self._revert(self._problem.bad, _flatten(cause.keys + cause.undone_with for cause in causes))

    def _revert(self, state: State, keys: Iterable[Key]) -> State:
        """Return a state with the good side's values for these keys."""
        return state.edit({key: self._differences[key].good for key in keys})


def _flatten(groups: Iterable[Iterable[Key]]) -> list[Key]:
    return [key for group in groups for key in group]
