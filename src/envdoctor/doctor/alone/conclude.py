"""Confirm the failure, search, and turn the edits that work into causes."""

import re
import sys
import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace
from packaging.requirements import Requirement

from envdoctor.doctor.alone.catalog import Catalog
from envdoctor.doctor.alone.inspections.versions import split_releases
from envdoctor.doctor.alone.model import Case, Edit, Scene
from envdoctor.doctor.alone.search import Edits, OutOfTime, Search
from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.model import Trials
from envdoctor.doctor.real.trials import RealTrials
from envdoctor.engines.common import Resolvers
from envdoctor.packages.ecosystem import is_satisfied, parse_requirements, python_markers
from envdoctor.results.model import Results
from envdoctor.search.causes.ends import list_doubts
from envdoctor.search.causes.model import Cause, Conclusion, Culprit
from envdoctor.search.oracle import Oracle
from envdoctor.state import PYTHON, Difference, Key, State
from envdoctor.util.clock import format_duration
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import join_limited
from envdoctor.util.versions import sort_key

# An error that says that two pieces of code do not fit. Any other may be a mistake that one release tolerates.
_MISMATCH = re.compile(
    r"ImportError|ModuleNotFoundError|AttributeError: (?:module|type object)|unexpected keyword|binary incompat"
    r"|undefined symbol|(?i:\bversion|deprecated|removed|has been moved)"
)


def search_alone(
    diagnosis: Diagnosis, trials: Trials, oracle: Oracle, *, resolvers: Resolvers, known: list[Results], budget: float
) -> Conclusion:
    """Return what makes the command fail in the bad side, whose trials are prepared."""
    bad = diagnosis.ends["bad"]
    assert isinstance(trials, RealTrials)
    trials.records_all, states = True, trials.states
    environment, contents = states.bases["bad"].environment, states.bases["bad"].contents
    catalog = Catalog(states.mixer, environment.python, resolvers, diagnosis.notes)
    states.releases.list_usable = lambda key: [each.version for each in catalog.list_usable(key)]
    case = Case(diagnosis.recipe.run, environment, contents, states, catalog, resolvers, known, diagnosis.leads)
    conclusion = oracle.solve(lambda: _confirm_failure(bad, oracle))
    deadline = time.monotonic() + budget
    return conclusion or oracle.solve(lambda: _Conclude(diagnosis, case, oracle, deadline, budget).run())


def _confirm_failure(bad: State, oracle: Oracle) -> Conclusion | None:
    run = oracle.measure(bad)
    if not (run.ran and run.classification.outcome.measured):
        return Conclusion("inconclusive", f"The command could not be run: {run.classification.summary}")
    if not run.passed:
        return None
    return Conclusion("passes", notes=list_doubts(oracle.look_for_failure(bad)))


class _Conclude:
    def __init__(self, diagnosis: Diagnosis, case: Case, oracle: Oracle, deadline: float, budget: float) -> None:
        self._diagnosis, self._case, self._oracle, self._budget = diagnosis, case, oracle, budget
        self._bad = diagnosis.ends["bad"]
        self._new_search = partial(Search, case, self._bad, oracle, deadline)
        self._search = self._new_search()
        self._notes: list[str] = []

    def run(self) -> Conclusion:
        catalog = self._case.catalog
        catalog.ignores_declared = False
        try:
            edits = self._search.run()
            if edits is None and catalog.has_refused:
                catalog.ignores_declared, self._search = True, self._new_search()
                edits = self._search.run()
            return self._give_up() if edits is None else self._conclude(edits)
        except OutOfTime:
            self._notes.append(f"The budget of {format_duration(self._budget)} ran out. --budget allows more.")
            if self._search.passing:
                names = join_limited(
                    [f"{key.name} {edit.value or 'removed'}" for key, edit in self._search.passing.items()], 10
                )
                self._case.leads.append(f"It passed with these, which were not narrowed down: {names}")
                return Conclusion("inconclusive", "It is not known which edits are needed.", notes=self._notes)
            return replace(self._give_up(), verdict="inconclusive")

    def _give_up(self) -> Conclusion:
        # Every edit failed, which is no news if the command fails only sometimes.
        self._oracle.sample({self._bad: 2})
        run = self._oracle.measure(self._bad)
        frames = run.classification.python_frames
        own = [frame for frame in frames if "/" not in frame.rpartition("(")[2]] or frames
        place = (run.classification.error and run.classification.error.test) or "".join(own[:1])
        tried = join_limited(list(dict.fromkeys(self._search.tried)), 8) or "nothing, since nothing looked wrong"
        lines = ["No edit to the environment that was tried makes it pass.", *[f"It fails in {place}."] * bool(place)]
        if self._search.has_skipped_work:
            self._notes.append("Some edits passed only by running fewer tests. They do not count.")
        if run.bypass:
            self._notes.append(f"Other packages may have had no effect, since {run.bypass}.")
        return Conclusion("not-found", "\n".join([*lines, f"Tried: {tried}."]), notes=self._notes)

    def _conclude(self, edits: Edits) -> Conclusion:
        final = self._search.get_state(edits)
        few_runs = self._oracle.confirm(self._bad, [final])
        complete = self._case.states.complete(final)
        causes = [replace(self._make_cause(edits, key), few_runs=few_runs) for key in edits]
        along = final.list_edits(complete)
        causes[-1] = replace(causes[-1], needs=list(along), undo={**causes[-1].undo, **along})
        causes[-1] = replace(causes[-1], dependents=self._list_conflicts(complete))
        diagnosis = self._diagnosis
        diagnosis.differences = [change.difference for cause in causes for change in cause.changes]
        diagnosis.differences += [Difference(*key, value, self._bad.get(key)) for key, value in along.items()]
        diagnosis.described = self._case.states.mixer.describe_ends(complete)
        diagnosis.remedies = {key: edit.remedies for key, edit in edits.items() if edit.remedies}
        outside = [key.name for key, edit in edits.items() if not self._is_declared_to_fit(key, edit.value)]
        if outside:
            self._notes.append(f"No fix was found within the project's requirements for {', '.join(outside)}.")
        with suppress(OutOfTime):
            self._try_upgrade(causes[0])
        return Conclusion("found", "", causes, final, self._notes)

    def _make_cause(self, edits: Edits, key: Key) -> Cause:
        edit = edits[key]
        without = self._search.get_state({other: each for other, each in edits.items() if other != key})
        run = self._oracle.measure(without)
        if not run.failed:  # it cannot be left out alone, or the command then skips its work
            without, run = self._bad, self._oracle.measure(self._bad)
        change = Culprit(Difference(*key, *(edit.shown or (edit.value, self._bad.get(key)))))
        if key in self._bad and key in self._search.boundaries:
            change = self._search.boundaries[key]
        scene = Scene(self._case, without, run)
        self._diagnosis.sentences[key] = edit.sentence or self._describe_version(scene, change.difference)
        return Cause([change], [], {key: edit.value}, without, run.classification, fails_alike=True, fixes_bad=True)

    def _describe_version(self, scene: Scene, difference: Difference) -> str:
        """Say whom a version is too new or too old for, if the error shows that two things do not fit."""
        name = "Python" if difference.key == PYTHON else difference.name
        good, bad = sort_key(difference.good or "", "version"), sort_key(difference.bad or "", "version")
        if difference.bad is None:
            return f"{name} is not installed"
        if not (good and bad and _MISMATCH.search(scene.message)):
            if good and bad and good < bad and not scene.run.classification.signal:
                self._notes.append(f"{name} {difference.good} may only tolerate a mistake in the code that uses it.")
            works = "" if difference.key in self._search.boundaries else f", and passes with {difference.good}"
            return f"The command fails with {name} {difference.bad}{works}"
        whom = self._find_user(scene, difference.key)
        return f"{name} {difference.bad} is too {'new' if good < bad else 'old'} for {whom}"

    def _find_user(self, scene: Scene, key: Key) -> str:
        """Return the package or the file that called into a package as it failed. A moved one is not the user's."""
        for frame in scene.run.classification.python_frames:
            path = frame.rpartition("(")[2].partition(":")[0]
            owners = scene.find_owners(path)
            if owners and key not in owners and scene.state[owners[0]] == self._bad.get(owners[0]):
                return f"{owners[0].name} {scene.state[owners[0]]}"
            if not owners and re.split(r"[/.]", path)[0] not in sys.stdlib_module_names and not path.startswith("<fro"):
                return "the command" if path.startswith("<") else path
        return next((f"{each.name} {scene.state[each]}" for each in scene.named if each != key), "the command")

    def _is_declared_to_fit(self, key: Key, version: str | None) -> bool:
        declared = self._case.catalog.declared.get(key.name) if key.kind in ("pip", "conda") else None
        return declared is None or is_satisfied(declared, version)

    def _list_conflicts(self, state: State) -> list[str]:
        """Return the packages that require the version that a fix replaces. The installer can move those too."""
        changed = {key.name: value for key, value in self._bad.list_edits(state).items() if key.kind == "pip" and value}

        def is_broken(requirement: Requirement) -> bool:
            name = canonical_name(requirement.name)
            return name in changed and not is_satisfied(requirement.specifier, changed[name])

        markers, catalog = python_markers(self._case.environment.python), self._case.catalog
        return [
            key.name
            for key, installed in self._case.states.list_packages(state).items()
            if key.kind == "pip" and key.name not in changed
            if any(map(is_broken, parse_requirements(installed.package.requires, markers)))
            if len(catalog.list_usable(key)) > 1 and not catalog.declared.get(key.name)
        ]

    def _try_upgrade(self, cause: Cause) -> None:
        """Offer the newest release of the package that the causes are too new for, if that works too."""
        scene = Scene(self._case, self._bad, self._oracle.measure(self._bad))
        self._case.catalog.ignores_declared = True
        others = [key for key in (*scene.in_stack, *scene.named) if key not in self._diagnosis.by_key]
        for key in others[:1] if cause.changes[0].first_bad else ():
            newest = "".join(each.version for each in split_releases(scene, key)[1][-1:])
            if newest and self._search.passes({key: Edit(key, newest)}):
                self._diagnosis.alternative = f"Or upgrade {key.name} to {newest}: the command passed with that too."
