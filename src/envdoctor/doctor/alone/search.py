"""Find the fewest edits with which the command passes, each at the nearest release that works.

Suspects are tried one after another. One that only changes the failure is narrowed to what changed it, and the next
failure is inspected in its turn. Once some edits pass, nothing more is proposed: they are applied one at a time, for
whichever failure is left, and at the end each must be needed.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from envdoctor.doctor.alone.inspections import builds, integrity, known, search_paths, settings, versions
from envdoctor.doctor.alone.model import Case, Edit, Scene
from envdoctor.doctor.alone.progress import does_same_work, is_further
from envdoctor.errors import SetupError
from envdoctor.search.boundary import find_boundary
from envdoctor.search.causes.model import Culprit
from envdoctor.search.causes.releases import weigh_releases
from envdoctor.search.oracle import Oracle, Run
from envdoctor.state import Difference, Key, State
from envdoctor.util.clock import format_duration
from envdoctor.util.versions import sort_key

log = logging.getLogger(__name__)

Edits = Mapping[Key, Edit]
# Whether some edits are good enough. None if they cannot be tried.
Test = Callable[[Edits], bool | None]
# Inspections yield suspects and add leads, and run nothing. These propose only what the failure points at.
_POINTED = [
    known.inspect,
    settings.inspect_machine,
    builds.inspect,
    search_paths.inspect_modules,
    integrity.inspect,
    search_paths.inspect_programs,
    settings.inspect_limits,
    search_paths.inspect_libraries,
    versions.inspect_requirements,
    versions.propose_likely,
]
# These propose whatever the run used.
_GENERAL = [
    settings.inspect_variables,
    settings.inspect_dotfiles,
    settings.inspect_plugins,
    versions.propose_general,
]


class OutOfTime(Exception):
    """The budget is used up."""


class Search:
    """One pass over a case."""

    def __init__(self, case: Case, bad: State, oracle: Oracle, deadline: float) -> None:
        self.tried: list[str] = []
        # For each package that was moved: the releases between which it broke.
        self.boundaries: dict[Key, Culprit] = {}
        # The first edits that were seen to pass.
        self.passing: Edits | None = None
        self.has_skipped_work = False
        self._case, self._bad, self._oracle, self._deadline = case, bad, oracle, deadline
        self._first = oracle.measure(bad)
        self._seen = [self._first]

    def run(self) -> Edits | None:
        """Return the edits, or None if none help. Raise OutOfTime."""
        edits = self._solve({}, is_stalled=False)
        if edits is None:
            return None
        # Once one is dropped, another that was needed only for its sake can go too.
        while needless := next((key for key in edits if self.passes(_without(edits, key))), None):
            edits = _without(edits, needless)
        for key in [key for key in edits if key not in self.boundaries]:
            # A package that is added should be as new as it can be.
            usable = self._case.catalog.list_usable(key) if key.kind == "pip" and key not in self._bad else []
            newest = usable[-1].version if usable else None
            if newest and self.passes(_add(edits, [replace(edits[key], value=newest)])):
                edits = _add(edits, [replace(edits[key], value=newest)])
            else:
                edits = self._move_nearer(edits, key, self._bad.get(key, newest), self.passes)
        return edits

    def get_state(self, edits: Edits) -> State:
        """Return the environment with the edits."""
        return self._bad.edit({key: edit.value for key, edit in edits.items()})

    def measure(self, edits: Edits) -> Run | None:
        """Run the command with the edits. Return None if they cannot be made, or would move what must stay."""
        state = self.get_state(edits)
        if not self._oracle.runs[state] and time.monotonic() > self._deadline:
            raise OutOfTime
        run = self._oracle.measure(state) if self._is_allowed(state) else None
        return run if run and run.ran else None

    def passes(self, edits: Edits) -> bool | None:
        """Return whether the command passes, and does the work that failed."""
        run = self.measure(edits)
        if run is None:
            return None
        is_real = does_same_work(self._first, run)
        self.has_skipped_work |= run.passed and not is_real
        return run.passed and is_real

    def _solve(self, edits: Edits, *, is_stalled: bool) -> Edits | None:
        failure = self._oracle.measure(self.get_state(edits))
        scene = Scene(self._case, self.get_state(edits), failure, is_start=not edits)
        inspections = _POINTED if is_stalled else [*_POINTED, *_GENERAL]
        for suspect in (each for inspect in inspections for each in inspect(scene)):
            # A package that was moved stays where that helped. One that was added may need a later release.
            pool = [edit for edit in suspect.edits if edit.key not in edits or edit.key not in self._bad]
            pool = [edit for edit in pool if edit.value != scene.state.get(edit.key)]
            if not pool or (self._oracle.runs[self.get_state(_add(edits, pool))] and is_stalled):
                continue
            self.tried.append(suspect.text)
            seconds_left = max(round(self._deadline - time.monotonic()), 0)
            log.info("Trying %s (%s left)", suspect.text, format_duration(seconds_left))
            if self.passes(_add(edits, pool)):
                self.passing = _add(edits, pool)
                return self._approach(edits, self.passing)
            helps = self._make_test(failure)
            if not helps(_add(edits, pool)):
                continue
            further = self._narrow(edits, pool, helps) or _add(edits, pool)
            if self.passes(further):
                return further
            run = self.measure(further)
            if run and not any(self._is_same(run, each) for each in self._seen):
                self._seen.append(run)
                found = self._solve(further, is_stalled=_find_place(run) == _find_place(failure))
                if found is not None:
                    return found
            self.boundaries = {key: each for key, each in self.boundaries.items() if key in edits}
        return None

    def _approach(self, edits: Edits, goal: Edits) -> Edits:
        """Take from edits that pass only what each failure needs."""
        while not self.passes(edits):
            failure = self.measure(edits)
            pool = [edit for key, edit in goal.items() if edits.get(key) != edit]
            if failure is None or len(pool) == 1:
                return self._narrow(edits, pool, self.passes) or goal
            scene = Scene(self._case, self.get_state(edits), failure)
            pool.sort(key=lambda edit: scene.rank(edit.key))
            helps = self._make_test(failure)
            edits = self._narrow(edits, pool, helps) or _add(edits, [self._find_last_needed(edits, pool, helps)])
        return edits

    def _narrow(self, edits: Edits, pool: list[Edit], test: Test) -> Edits | None:
        """Add the one edit of a pool that is enough, as near as it can be. Return None if it takes several."""
        edit = self._find_last_needed(edits, pool, test)
        if not test(_add(edits, [edit])):
            return None
        if edit.key not in self._bad:
            return _add(edits, [edit])
        test = self.passes if self.passes(_add(edits, [edit])) else test
        return self._move_nearer(_add(edits, [edit]), edit.key, self.get_state(edits).get(edit.key), test)

    def _find_last_needed(self, edits: Edits, pool: list[Edit], test: Test) -> Edit:
        # The likeliest are first, and the first is as likely as all the others.
        weights = [1 / ((number + 1) * (number + 2)) for number in range(len(pool))]
        _, count = find_boundary(0, len(pool), lambda count: not test(_add(edits, pool[:count])), weights)
        return pool[count - 1]

    def _move_nearer(self, edits: Edits, key: Key, failing: str | None, test: Test) -> Edits:
        """Bisect from a package's working version to a failing one. Return the edits with the last that works."""
        working = edits[key].value
        if key.kind not in ("pip", "conda") or not (working and failing and sort_key(failing, "version")):
            return edits
        versions, unusable = self._case.catalog.list_between(key, working, failing)
        weights = weigh_releases(versions)
        # The last release of a series is tried because the next is likely to be the one.
        weights[0] = max(weights[0], sum(weights) * (weights[0] == max(weights) > weights[-1]))

        def test_release(index: int) -> bool | None:
            return test(_add(edits, [Edit(key, versions[index])]))

        low, high = find_boundary(0, len(versions) - 1, test_release, weights)
        ends = sorted(sort_key(versions[index], "version") or 0 for index in (low, high))
        skipped = [each for each in unusable if ends[0] < (sort_key(each, "version") or 0) < ends[1]]
        difference = Difference(*key, versions[low], self._bad.get(key))
        untested = [*versions[low + 1 : high], *skipped]
        changes = self._find_error_change([_add(edits, [Edit(key, each)]) for each in versions[high:]], key)
        self.boundaries[key] = Culprit(difference, versions[low], versions[high], untested, error_changes=changes)
        return _add(edits, [Edit(key, versions[low])])

    def _find_error_change(self, failing: list[Edits], key: Key) -> tuple[str, str] | None:
        """Return two releases between which the error becomes the last one's, by the runs that have been made."""
        runs = [(str(edits[key].value), self._oracle.runs[self.get_state(edits)]) for edits in failing]
        known = [(version, made[0]) for version, made in runs if made and made[0].failed]
        others = [number for number, (_, run) in enumerate(known) if not self._is_same(run, known[-1][1])]
        return (known[others[-1]][0], known[others[-1] + 1][0]) if others[:1] == [0] else None

    def _make_test(self, failure: Run) -> Test:
        """Return a test for edits with which the command passes, or gets past a failure."""

        def helps(edits: Edits) -> bool | None:
            run = self.measure(edits)
            if run is None or run.passed:
                return self.passes(edits)
            packages = self._case.contents.packages
            changed = {module for key in edits if key in packages for module in packages[key].modules}
            return not self._is_same(run, failure) and is_further(failure, run, changed)

        return helps

    def _is_same(self, one: Run, other: Run) -> bool:
        return self._oracle.is_same_failure(one.classification, other.classification)

    def _is_allowed(self, state: State) -> bool:
        """Return whether the dependencies that a state takes along are within what the project declares."""
        try:
            along = state.list_edits(self._case.states.complete(state))
        except SetupError as error:
            log.debug("That cannot be installed: %s", error.summary)
            return False
        # An upgrade of something else would be another fix than the one that is being tried.
        only_goes_back = not any(map(self._is_upgrade, self._bad.list_edits(state).items()))
        if only_goes_back and any(key in self._bad and self._is_upgrade((key, value)) for key, value in along.items()):
            return False
        return all(self._case.catalog.allows(key, value) for key, value in along.items())

    def _is_upgrade(self, edit: tuple[Key, str | None]) -> bool:
        key, value = edit
        old, new = (sort_key(version or "", "version") for version in (self._bad.get(key), value))
        return key.kind in ("pip", "conda", "python") and new is not None and (old is None or new > old)


def _add(edits: Edits, more: Iterable[Edit]) -> Edits:
    return {**edits, **{edit.key: edit for edit in more}}


def _without(edits: Edits, key: Key) -> Edits:
    return {other: edit for other, edit in edits.items() if other != key}


def _find_place(run: Run) -> list[str]:
    """Return where the user's own code was. A failure at the same place may be the same one in other words."""
    return run.classification.python_frames[-1:]
