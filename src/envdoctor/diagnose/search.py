"""Find and prove the causes among the differences. Nothing here runs a command or reads a file.

For each cause, the changes are put in order: the likely ones first, and each after what it needs. Bisection finds the
first change with which the good side fails as the bad side does. If that change alone is not enough, the changes
before it are bisected again, with it applied. The cause is then undone on the bad side, and if that still fails, the
search goes on for the next one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.analysis.boundary import find_boundary
from envdoctor.diagnose import hints
from envdoctor.diagnose.answer import Cause, Change, Conclusion
from envdoctor.diagnose.ends import BAD, GOOD, check_ends
from envdoctor.diagnose.links import Companions
from envdoctor.diagnose.model import PYTHON, Difference, End, Key, Link, Mix, TrialResult
from envdoctor.diagnose.observations import Answer, Observations, StartAgain, TooFlaky
from envdoctor.diagnose.releases import Span, bisect_releases, find_own_span, has_releases
from envdoctor.util.package_syntax import PACKAGE_SYNTAX

# A failure that has been seen less often is run again, in case it is flaky.
_ENOUGH_FAILURES = 4
# How many of the packages that can only move with Python are tried in other releases.
_MAX_TIED = 3
_OUT_OF_REACH = "No mix of the differences fails as the bad side does. Something differs that no trial can apply."


class Problem(Struct, frozen=True):
    """What there is to search."""

    differences: list[Difference]
    links: list[Link] = []
    # It returns None if the releases are not known.
    list_releases: Callable[[Difference], list[str] | None] = lambda _: None
    # Other names under which a difference may appear in a log, such as a package's modules.
    aliases: Mapping[Key, Sequence[str]] = {}
    # A run in each real environment. The good one has passed, and the bad one has failed.
    real: Mapping[End, TrialResult] = {}
    list_yanked: Callable[[Difference], list[str]] = lambda _: []


class _NotProved(Exception):
    """The search cannot go on. The text says why."""


def find_causes(
    problem: Problem, observations: Observations, on_suspects: Callable[[list[Key]], None] = lambda _: None
) -> Conclusion:
    """Confirm both ends, and find every cause. `on_suspects` is told which differences are still suspected."""
    while True:
        try:
            return _Search(problem, observations, on_suspects).run()
        except StartAgain:
            continue  # the runs so far are kept
        except _NotProved as reason:
            return Conclusion("inconclusive", str(reason))
        except TooFlaky:
            rate = observations.flaky_rate
            assert rate
            reason_text = f"The command failed in only {rate.failures} of {rate.attempts} runs of one environment."
            return Conclusion("inconclusive", f"{reason_text} That is too rare to tell a pass from luck.")


class _Search:
    """One pass over a problem. It asks the same questions each time, until an answer changes."""

    def __init__(self, problem: Problem, observations: Observations, on_suspects: Callable[[list[Key]], None]) -> None:
        self._problem = problem
        self._observations = observations
        self._on_suspects = on_suspects
        self._differences = {difference.key: difference for difference in problem.differences}
        self._companions = Companions(problem.links)
        self._causes: list[Cause] = []
        # For a change that breaks only together with others: the passing mix that has only those.
        self._mixes_without: dict[Key, Mix] = {}
        # For a package that can only move with Python: the releases that show its own part.
        self._spans: dict[Key, Span] = {}
        self._notes: list[str] = []

    def run(self) -> Conclusion:
        self._on_suspects(list(self._differences))
        conclusion = check_ends(self._observations, self._problem.real, has_differences=bool(self._differences))
        if conclusion:
            return conclusion
        while True:
            rest = self._observations.measure(self._undo(self._causes))
            if not rest.failed:
                break
            self._add_cause(rest)
        is_fixed = rest.passed
        if is_fixed:
            self._drop_needless_causes()
        causes = []
        for cause in self._causes:
            causes.append(replace(cause, changes=self._bisect(cause), fixes_bad=True if is_fixed else None))
        self._confirm(causes)
        notes = self._notes
        if not is_fixed:
            notes.append(f"The bad side could not be tried with the cause undone: {rest.classification.summary}")
        return Conclusion("found", "", causes, self._undo(causes), notes, self._observations.passes_needed)

    def _add_cause(self, failure: TrialResult) -> None:
        """Find what makes the bad side fail in this way, now that the known causes are undone."""
        undone = self._undo(self._causes).values
        candidates = [key for key in self._differences if key not in undone]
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

    def _weigh(self, failure: TrialResult) -> dict[Key, float]:
        used = self._observations.measure(GOOD).used | self._observations.measure(BAD).used
        return hints.weigh_differences(self._differences.values(), failure, used, self._problem.aliases)

    def _narrow(self, groups: list[list[Key]], weights: dict[Key, float], failure: TrialResult) -> list[list[Key]]:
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
        self, groups: list[list[Key]], fixed: list[Key], weights: dict[Key, float], failure: TrialResult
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

    def _drop_needless_groups(
        self, groups: list[list[Key]], failure: TrialResult
    ) -> tuple[list[list[Key]], TrialResult]:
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
                result = self._observations.measure(self._apply(_flatten(rest)))
                if answer is Answer.OTHER_FAILURE and not hints.lacks_dependency(result):
                    return self._drop_needless_groups(rest, result)
        return groups, failure

    def _make_cause(self, groups: list[list[Key]], wanted: TrialResult) -> Cause:
        """Reduce groups that give a failure, and tell the causes among them from their companions."""
        groups, failure = self._drop_needless_groups(groups, wanted)
        # Without a companion the mix is broken in another way. Without a cause it passes.
        blamed = []
        for group in groups:
            rest = [key for key in _flatten(groups) if key not in group]
            if self._ask(rest, failure) is Answer.PASSES:
                blamed.append(group)
                self._mixes_without |= dict.fromkeys(group if rest else (), self._apply(rest))
        mix = self._apply(_flatten(groups))
        keys = []
        for group in blamed or groups:
            key, mix = self._pick_member(group, mix, failure)
            keys.append(key)
        if self._observations.ask(mix, failure.classification) is not Answer.SAME_FAILURE:
            raise _NotProved(_OUT_OF_REACH)
        return Cause(
            changes=[Change(self._differences[key]) for key in sorted(keys)],
            needs=sorted(key for key in mix.values if key not in keys),
            undone_with=self._companions.take_along(keys, "good")[len(keys) :],
            mix=mix,
            failure=self._observations.measure(mix).classification,
            fails_alike=failure is wanted,
        )

    def _pick_member(self, group: list[Key], mix: Mix, failure: TrialResult) -> tuple[Key, Mix]:
        """Return the member of a group that is to blame, and the mix without the members that are not needed.

        The leader pins the others, but the fault may be in one of them. So it is left out, against its metadata.
        """
        while True:
            leader = self._companions.find_leader(group)
            group = [key for key in group if key != leader]
            smaller = Mix("good", {key: value for key, value in mix.values.items() if key != leader})
            answer = self._observations.ask(smaller, failure.classification) if group else None
            if answer is Answer.UNKNOWN and leader == PYTHON:
                return self._pick_python_or_package(group, mix, failure), mix
            if answer is not Answer.SAME_FAILURE:
                return leader, mix
            mix = smaller

    def _pick_python_or_package(self, packages: list[Key], mix: Mix, failure: TrialResult) -> Key:
        """Return a package that can only move with Python if its other releases show its guilt, and else Python."""
        tied = self._companions.take_along([PYTHON])
        without = Mix("good", {key: value for key, value in mix.values.items() if key not in tied})
        weights = self._weigh(failure)
        for key in sorted(packages, key=lambda key: -weights[key])[:_MAX_TIED]:
            span = self._list_span(key, mix)
            own = span and find_own_span(
                self._differences[key], span, without, failure.classification, self._observations
            )
            if own:
                self._spans[key] = own
                return key
        names = ", ".join(key.name for key in packages)
        self._notes.append(f"Python could not be changed without these, so they are not cleared: {names}.")
        return PYTHON

    def _list_span(self, key: Key, mix: Mix) -> Span | None:
        """Return all releases from the good version to the bad one, or None if they are not known."""
        difference = self._differences[key]
        between = self._problem.list_releases(difference) if has_releases(difference) else None
        return None if between is None else Span(mix, [str(difference.good), *between, str(difference.bad)])

    def _was_left_behind(self, cause: Cause, failure: TrialResult) -> bool:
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
            mix = self._undo(others)
            # Its own failure on the bad side shows that it does harm there.
            if cause is self._causes[0] and not self._shares_failure(cause, others):
                continue
            if self._observations.measure(mix).passed:
                self._causes = others

    def _shares_failure(self, cause: Cause, others: list[Cause]) -> bool:
        is_same = self._observations.is_same_failure
        return not cause.fails_alike or any(is_same(cause.failure, other.failure) for other in others)

    def _bisect(self, cause: Cause) -> list[Change]:
        self._on_suspects(_flatten(cause.keys for cause in self._causes))
        changes = []
        for change in cause.changes:
            span = self._spans.get(change.difference.key) or self._list_span(change.difference.key, cause.mix)
            if span:
                change = bisect_releases(change.difference, span, cause.failure, self._observations)
                step = replace(change.difference, good=change.last_good, bad=change.first_bad)
                change = replace(change, yanked=self._problem.list_yanked(step))
            changes.append(change)
        return changes

    def _confirm(self, causes: list[Cause]) -> None:
        """Run the mixes that the answer rests on once more. If one of them changes, the search starts again."""
        passes = []
        for cause in causes:
            for change in cause.changes:
                key = change.difference.key
                if change.last_good not in (None, change.difference.good):
                    # This also shows once more that the cause needs this change.
                    mix = self._spans[key].mix if key in self._spans else cause.mix
                    passes.append(Mix("good", mix.values | {key: change.last_good}))
                elif key in self._mixes_without:
                    passes.append(self._mixes_without[key])
        failures = [cause.mix for cause in causes if self._observations.count(cause.failure) < _ENOUGH_FAILURES]
        runs = 2
        # A failure that comes at random ends in one arbitrary cause, which its log does not name.
        if len(causes) == 1 and not hints.is_named_in_log(self._observations.measure(BAD), self._list_names(causes[0])):
            failures, runs = [causes[0].mix], 3
        mixes = failures + (passes or [self._undo(causes)])
        self._observations.sample([(mix, runs) for mix in mixes if self._observations.get(mix).rate.attempts])

    def _list_names(self, cause: Cause) -> list[str]:
        return [name for key in cause.keys for name in (key.name, *self._problem.aliases.get(key, ()))]

    def _ask(self, keys: Iterable[Key], failure: TrialResult) -> Answer:
        mix = self._apply(keys)
        undone = self._undo(self._causes)
        # The same mix has been run from the bad side.
        if mix.values.keys() == self._differences.keys() - undone.values.keys() and len(mix.values) > 1:
            mix = undone
        return self._observations.ask(mix, failure.classification)

    def _apply(self, keys: Iterable[Key]) -> Mix:
        """Return the good side with these changes and their companions."""
        return Mix("good", {key: self._differences[key].bad for key in self._companions.take_along(keys)})

    def _undo(self, causes: list[Cause]) -> Mix:
        """Return the bad side with these causes undone."""
        keys = _flatten(cause.keys + cause.undone_with for cause in causes)
        return Mix("bad", {key: self._differences[key].good for key in keys})


def _flatten(groups: Iterable[Iterable[Key]]) -> list[Key]:
    return [key for group in groups for key in group]
