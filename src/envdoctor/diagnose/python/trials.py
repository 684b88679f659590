"""`Trials` that rebuild each state from its Python, packages, variables and machine settings."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from envdoctor.diagnose.model import Side
from envdoctor.diagnose.packages import find_release_sources, list_needs
from envdoctor.diagnose.python import ends
from envdoctor.diagnose.python.mixer import Mixer
from envdoctor.engines.build import Resolvers
from envdoctor.engines.protocol import AttemptResult
from envdoctor.errors import SetupError, Uninstallable
from envdoctor.matrix.model import Discovery
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.conda.target import host_target
from envdoctor.packages.discovery import list_between, list_versions
from envdoctor.packages.ecosystem import Package, Packages
from envdoctor.packages.pip.ecosystem import is_satisfied
from envdoctor.search.causes.model import ENDS, OTHER, End, Link, Problem, Releases
from envdoctor.search.runs import Run
from envdoctor.state import PYTHON, Difference, Key, State
from envdoctor.supervisor.protocol import Step
from envdoctor.trials.environments import Environments, InstallPlan
from envdoctor.trials.run_once import run_once
from envdoctor.util.package_names import canonical_name
from envdoctor.util.requirements import linux_markers, parse_requirements

T = TypeVar("T")
_STEP_SECONDS = 120
# How many levels of dependencies may follow a release in between.
_MAX_DEPTH = 5
# Python writes a package's bytecode again when it imports the package, which shows what a run used.
_FIND_BYTECODE = """site=("${VIRTUAL_ENV:-$CONDA_PREFIX}"/lib/python*/site-packages); cd "$site" || exit 0
shopt -s nullglob; files=(*/__pycache__/__init__.*.pyc __pycache__/*.pyc)
"""
_FORGET_IMPORTED = _FIND_BYTECODE + '[ -n "$PYTHONDONTWRITEBYTECODE" ] || rm -f "${files[@]}"'
_LIST_IMPORTED = _FIND_BYTECODE + 'printf "%s\\n" "${files[@]#__pycache__/}" | sed "s,[/.].*,,"'


class PythonTrials:
    """Implements `Trials`."""

    def __init__(self, mixer: Mixer, environments: Environments, resolvers: Resolvers) -> None:
        self.notes: list[str] = []
        self.is_exact = True
        self._mixer = mixer
        self._environments = environments
        self._resolvers = resolvers
        self._spec = mixer.make_recipe(State({})).environment
        # The top-level modules of each pip package.
        self._modules: dict[Key, list[str]] = {}
        self._completed: dict[State, State] = {}

    @property
    def rebuilt(self) -> tuple[Side, Side]:
        """Return the sides without what could not be rebuilt."""
        return self._mixer.describe_end("good"), self._mixer.describe_end("bad")

    def prepare(self, executor: Executor) -> Problem:
        """Install both ends, without what cannot be rebuilt, and find which packages must move together."""
        mixer, whole = self._mixer, dict(self._mixer.ends)
        ends.choose_pythons(mixer, self._resolvers, self.notes)
        ends.leave_out_unavailable(mixer, self.notes)
        records = ends.install_ends(mixer, self._read_packages, executor, self.notes)
        ends.leave_out_settings(mixer, self._apply_settings, self.notes)
        self.is_exact = mixer.ends == whole
        pip: dict[End, dict[str, Package]] = {end: {} for end in ENDS}
        for end in ENDS:
            for name, record in records[end].items():
                pip[end][name] = Package(record["version"], record["requires"])
                self._modules.setdefault(Key("pip", name), []).extend(record["modules"])
                if record["built_from_source"]:
                    mixer.built_from_source.add(name)
        links = executor.submit(lambda: list(self._list_links(pip))).result()
        return Problem(mixer.ends["good"], mixer.ends["bad"], links, self._list_releases, self._modules)

    def run(self, state: State) -> Run:
        """Run the command once. The first run of an end also finds out which packages it imports."""
        recipe = self._mixer.make_recipe(state)
        is_watched = state not in self._completed and state in self._mixer.ends.values() and not recipe.memory
        before, after = (
            [Step(script=script, timeout=_STEP_SECONDS, optional=True)] if is_watched else []
            for script in (_FORGET_IMPORTED, _LIST_IMPORTED)
        )
        if state not in self._completed:
            self._completed[state] = self._add_requirements(state)
        report = run_once(partial(self._attempt, self._completed[state], recipe), recipe, before, after)
        imported = {word for step in report.after for word in step.output.split()}
        return replace(report.run, used=frozenset(key for key, names in self._modules.items() if imported & {*names}))

    def _use_plan(self, state: State, use: Callable[[InstallPlan], T]) -> T:
        *stricter, loosest = self._mixer.list_plans(state)
        for plan in stricter:
            with suppress(Uninstallable):
                return use(plan)
        return use(loosest)

    def _attempt(self, state: State, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        return self._use_plan(state, lambda plan: self._environments.attempt(plan, recipe, steps))

    def _read_packages(self, state: State) -> ends.PipRecords:
        recipe = Recipe("", self._spec, trace=False)
        return self._use_plan(state, lambda plan: self._environments.read_packages(plan, recipe))

    def _apply_settings(self, state: State, machine: dict[str, str]) -> AttemptResult:
        recipe = Recipe("", self._spec, trace=False, machine=machine)
        return self._attempt(state, recipe, [Step(script="true", timeout=_STEP_SECONDS)])

    def _list_links(self, pip: dict[End, dict[str, Package]]) -> Iterator[Link]:
        """Yield the links that the metadata of both ends gives, and those to a Python for which a wheel is missing."""
        states = self._mixer.ends
        differing = states["good"].list_edits(states["bad"])
        kinds: dict[str, dict[End, Packages]] = {"pip": {**pip}}
        if any(key.kind == "conda" for key in differing):
            kinds["conda"] = {end: self._solve_conda(states[end]) for end in ENDS}
        for end in ENDS:
            for kind, packages in kinds.items():
                for names in list_needs(
                    kind, packages[end], packages[OTHER[end]], self._mixer.read_python(states[end])
                ):
                    package, dependency = (Key(kind, name) for name in names)
                    if package in differing and dependency in differing:
                        yield Link(end, package, dependency)
            if PYTHON in differing:
                yield from (Link(end, key, PYTHON) for key in self._list_tied_to_python(end))

    def _solve_conda(self, state: State) -> Packages:
        """Return a state's conda packages without their builds, since the solver can choose other ones."""
        *_, plan = self._mixer.list_plans(state)
        solved = self._resolvers.solve_conda(EnvironmentSpec(python=plan.python, conda=plan.conda), host_target())
        return {package.name: Package(package.version, list(package.depends)) for package in solved}

    def _list_tied_to_python(self, end: End) -> Iterator[Key]:
        """Yield the packages of one end that cannot be installed with the other end's Python."""
        own, other = self._mixer.ends[end], self._mixer.ends[OTHER[end]]
        state = own.edit({PYTHON: other[PYTHON]})
        while True:
            try:
                self._read_packages(state)
                return
            except SetupError as error:
                key = ends.find_named(error, state.list_edits(other))
            if key is None:
                return
            yield key
            state = state.edit({key: other.get(key)})

    def _list_releases(self, difference: Difference) -> Releases | None:
        is_pip = difference.kind == "pip"
        sources = find_release_sources(self._spec, self._resolvers, self._mixer.find_index(difference.name))
        # A folder of wheels has only some of a package's releases.
        is_partial = self._mixer.find_index(difference.name) and not sources.pip_indexes.default
        if is_pip and (is_partial or not self._mixer.has_releases(difference.name)):
            return None
        try:
            return list_between(difference, sources, self._resolvers.resolutions)
        except SetupError as error:
            self.notes.append(f"The releases of {difference.name} could not be listed: {error.summary}")
            return None

    def _add_requirements(self, state: State) -> State:
        """Change each dependency that a release in between does not accept. Prefer a version that a side has."""
        mixer = self._mixer
        moved = [name for name, version in state.select("pip").items() if mixer.is_between(Key("pip", name), version)]
        # A project is installed whatever version is required of it.
        provided = {*state.select("conda"), *(name for side in mixer.sides.values() for name in side.editable)}
        for _ in range(_MAX_DEPTH):
            records = self._read_packages(state) if moved else {}
            lines = [line for name in moved if name in records for line in records[name]["requires"]]
            changes: dict[Key, str] = {}
            for requirement in parse_requirements(lines, linux_markers(mixer.read_python(state))):
                key = Key("pip", canonical_name(requirement.name))
                if key.name not in provided and not is_satisfied(requirement.specifier, state.get(key)):
                    changes[key] = self._choose_version(key, requirement.specifier)
            state, moved = state.edit(changes), [key.name for key in changes]
        return state

    def _choose_version(self, key: Key, specifier: SpecifierSet) -> str:
        for state in self._mixer.ends.values():
            if is_satisfied(specifier, state.get(key)):
                return state[key]
        if not self._mixer.has_releases(key.name):
            raise Uninstallable(f"it requires {key.name}{specifier}, and the sides have {key.name} from no index")
        sources = find_release_sources(self._spec, self._resolvers, self._mixer.find_index(key.name))
        releases = list_versions(Discovery("pip", key.name), sources, self._resolvers.resolutions)
        # The oldest version above a lower limit is from the time of the release, and so brings no later bug.
        has_lower_limit = any(part.operator in (">", ">=", "~=", "==") for part in specifier)
        for version in releases if has_lower_limit else reversed(releases):
            if is_satisfied(specifier, version):
                return version
        raise Uninstallable(f"it requires {key.name}{specifier}, which no index has")
