"""Find and prove the causes among the differences. Nothing here runs a command or reads a file.

For each cause, the changes are put in order: the likely ones first, and each after what it needs. Bisection finds the
first change with which the good side fails as the bad side does. If that change alone is not enough, the changes
before it are bisected again, with it applied. The cause is then undone on the bad side, with the nearest release that
works, and if that still fails, the search goes on for the next one.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from envdoctor.outcome import Outcome
from envdoctor.search.boundary import find_boundary
from envdoctor.search.causes import hints
from envdoctor.search.causes.ends import check_ends
from envdoctor.search.causes.from_bad import SearchFromBad
from envdoctor.search.causes.model import Cause, Companions, Conclusion, Culprit, NotProved, Problem
from envdoctor.search.causes.releases import (
    ReleaseRange,
    bisect_releases,
    find_fitting_release,
    find_own_span,
    list_span,
)
from envdoctor.search.oracle import Answer, Oracle, Run
from envdoctor.state import PYTHON, Difference, Key, State, list_differences
from envdoctor.util.package_syntax import PACKAGE_SYNTAX

# How many of the packages that can only move with Python are tried in other releases.
_MAX_TIED = 3
_OUT_OF_REACH = "No mix of the differences fails as the bad side does. Something differs that no trial can apply."


def find_causes(
    problem: Problem, oracle: Oracle, on_suspects: Callable[[list[Key]], None] = lambda _: None
) -> Conclusion:
    """Confirm both ends, and find every cause. `on_suspects` is told which differences are still suspected."""
    searches: list[Callable[[], Conclusion]] = [lambda: _Search(problem, oracle, on_suspects).run()]
    if problem.can_try:
        searches.insert(0 if problem.starts_from_bad else 1, lambda: SearchFromBad(problem, oracle).run())
    on_suspects(list(problem.good.list_edits(problem.bad)))
    for search in searches:
        with suppress(NotProved):
            return oracle.solve(partial(_check_and_search, problem, oracle, search))
    return Conclusion("inconclusive", _OUT_OF_REACH)


def _check_and_search(problem: Problem, oracle: Oracle, search: Callable[[], Conclusion]) -> Conclusion:
    return check_ends(oracle, problem) or search()


class _Search:
    """One pass over a problem. It asks the same questions each time, until an answer changes."""

    def __init__(self, problem: Problem, oracle: Oracle, on_suspects: Callable[[list[Key]], None]) -> None:
        self._problem = problem
        self._oracle = oracle
        self._on_suspects = on_suspects
        # Those that are left on the bad side, once the known causes are undone.
        self._differences: dict[Key, Difference] = {}
        self._companions = Companions(problem.links)
        self._causes: list[Cause] = []
        # For a change that breaks only together with others: the passing state that has only those.
        self._states_without: dict[Key, State] = {}
        # For a package that can only move with Python: the releases that show its own part.
        self._spans: dict[Key, ReleaseRange] = {}
        # For the state of each cause: those that show each of its changes to be needed.
        self._passing: dict[State, list[State]] = {}
        self._notes: list[str] = []

    def run(self) -> Conclusion:
        while True:
            rest = self._oracle.measure(self._undo(self._causes))
            if not rest.failed:
                break
            if not self._fit_to_python(rest):
                self._add_cause(rest)
        is_fixed = rest.passed
        if is_fixed:
            self._drop_needless_causes()
        self._on_suspects(_flatten(cause.keys for cause in self._causes))
        causes = []
        for cause in self._causes:
            few_runs = self._oracle.confirm(cause.state, self._passing[cause.state])
            causes.append(replace(cause, fixes_bad=is_fixed or None, few_runs=few_runs))
        notes = self._notes
        if not is_fixed:
            notes.append(f"The bad side could not be tried with the cause undone: {rest.classification.summary}")
        return Conclusion("found", "", causes, self._undo(causes), notes)

    def _add_cause(self, failure: Run) -> None:
        """Find what makes the bad side fail in this way, now that the known causes are undone."""
        undone = self._undo(self._causes)
        self._oracle.expect(undone)
        self._differences = {difference.key: difference for difference in list_differences(self._problem.good, undone)}
        weights = hints.weigh_differences(self._problem, failure, self._oracle)
        candidates = sorted(self._differences, key=lambda key: -weights[key])
        if not candidates or self._ask(candidates, failure) is not Answer.SAME_FAILURE:
            raise NotProved
        groups = self._narrow(self._companions.group(candidates), weights, failure)
        cause = self._make_cause(groups, failure)
        for number, earlier in enumerate(self._causes):
            if self._was_left_behind(earlier, cause, failure):
                self._causes[number] = replace(earlier, undo={**earlier.undo, **cause.undo})
                return
        self._causes.append(self._undo_least(self._find_releases(cause)))

    def _undo_least(self, cause: Cause) -> Cause:
        """Undo a cause with the nearest releases that work, and move no other package: that could hide a cause."""
        is_missing = any(key not in self._problem.bad for key in cause.keys)
        nearest = {
            key: value
            for key, value in cause.undo.items()
            if key.kind not in ("pip", "conda", "python") or (is_missing and key not in self._problem.bad)
        }
        nearest |= {change.difference.key: change.last_good or change.difference.good for change in cause.changes}
        # Only a run shows whether a version can do without the packages that its metadata asks for.
        if any(key.kind == "conda" for key in cause.undone_with) or nearest == cause.undo:
            return cause
        run = self._oracle.measure(self._undo(self._causes).edit(nearest))
        is_broken = not run.ran or (run.failed and self._was_left_behind(cause, None, run))
        return cause if is_broken else replace(cause, undo=nearest)

    def _fit_to_python(self, failure: Run) -> bool:
        """Undo the last cause with a later release, if the good side's fails on the bad side's Python."""
        undone, good = self._undo(self._causes), self._problem.good
        for key in self._causes[-1].keys if self._causes and undone.get(PYTHON) != good.get(PYTHON) else ():
            is_added = key.kind == "pip" and key not in self._problem.bad and undone[key] == good[key]
            if is_added and hints.read_log(failure).mentions(self._problem.list_names([key])):
                version = find_fitting_release(self._problem, key, undone, self._oracle)
                if version:
                    self._causes[-1] = replace(self._causes[-1], undo={**self._causes[-1].undo, key: version})
                    self._notes.append(f"{key.name} {good[key]} fails on Python {undone[PYTHON]}; {version} works.")
                    return True
        return False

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
            raise NotProved
        # Messages that differ in a number count as one failure, and the answer quotes this state's own.
        own = self._oracle.measure(state) if failure.classification.outcome is Outcome.FAIL else failure
        # A release is not to blame for failing beside a damaged or hidden package.
        if any(key.kind == "install" and key in self._problem.bad for key in keys):
            keys = [key for key in keys if key.kind not in ("pip", "conda")]
        return Cause(
            changes=[Culprit(self._differences[key]) for key in sorted(keys)],
            needs=sorted(key for key in self._problem.good.list_edits(state) if key not in keys),
            undo={key: self._problem.good.get(key) for key in self._companions.take_along(keys, "good")},
            state=state,
            failure=own.classification,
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
        weights = hints.weigh_differences(self._problem, failure, self._oracle)
        for key in sorted(packages, key=lambda key: -weights[key])[:_MAX_TIED]:
            span = list_span(self._problem, self._differences[key], state)
            own = span and find_own_span(self._differences[key], span, without, failure.classification, self._oracle)
            if own:
                self._spans[key] = own
                return key
        names = ", ".join(key.name for key in packages)
        self._notes.append(f"Python could not be changed without these, so they are not cleared: {names}.")
        return PYTHON

    def _was_left_behind(self, cause: Cause, culprit: Cause | None, failure: Run) -> bool:
        """Return whether a failure only shows that another package must move with a cause, and does not say so."""
        if not (all(key.kind in PACKAGE_SYNTAX for key in cause.keys) and hints.lacks_dependency(failure)):
            return False
        names = self._problem.list_names(cause.keys)
        came_along = culprit is not None and set(culprit.keys) <= set(cause.needs)
        return hints.read_message(failure).mentions(names) or (came_along and hints.read_log(failure).mentions(names))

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

    def _find_releases(self, cause: Cause) -> Cause:
        """Find the releases in which a cause appeared."""
        changes = []
        passing = self._passing[cause.state] = []
        for change in cause.changes:
            key = change.difference.key
            span = self._spans.pop(key, None) or list_span(self._problem, change.difference, cause.state)
            without = self._states_without.get(key, self._problem.good)
            if span:
                change = bisect_releases(change.difference, span, cause.failure, self._oracle)
                last_good = span.state.edit({key: change.last_good})
                # With its companions even the good version may fail, and then no release was seen to work.
                if change.error_changes and not self._oracle.measure(last_good).passed:
                    change = Culprit(change.difference)
                elif change.last_good != change.difference.good:
                    without = last_good
            changes.append(change)
            passing.append(without)
            self._oracle.expect(without)
        return replace(cause, changes=changes)

    def _ask(self, keys: Iterable[Key], failure: Run) -> Answer:
        state = self._apply(keys)
        undone = self._undo(self._causes)
        # The same state has been run from the bad side.
        if not state.list_edits(undone) and len(state.list_edits(self._problem.good)) > 1:
            state = undone
        return self._oracle.ask(state, failure.classification)

    def _apply(self, keys: Iterable[Key]) -> State:
        """Return the good side with these changes and their companions."""
        moved = filter(self._differences.__contains__, self._companions.take_along(keys))
        return self._problem.good.edit({key: self._differences[key].bad for key in moved})

    def _undo(self, causes: list[Cause]) -> State:
        """Return the bad side with these causes undone."""
        return self._problem.bad.edit({key: value for cause in causes for key, value in cause.undo.items()})

    def _revert(self, state: State, keys: Iterable[Key]) -> State:
        """Return a state with the good side's values for these keys."""
        return state.edit({key: self._problem.good.get(key) for key in keys})


def _flatten(groups: Iterable[Iterable[Key]]) -> list[Key]:
    return [key for group in groups for key in group]
