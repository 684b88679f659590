"""`Trials` that rebuild each state from its Python, packages, variables and machine settings."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from envdoctor.doctor.doubts import find_bypass
from envdoctor.doctor.lock_files import find_lock_file
from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import FIX_LINE, FIX_SYNC, Toolbox, Trials, apply_fix
from envdoctor.doctor.omissions import (
    Omissions,
    PipRecords,
    choose_pythons,
    find_named,
    install_ends,
    leave_out_settings,
    leave_out_unavailable,
)
from envdoctor.doctor.releases import ReleaseFinder
from envdoctor.engines.common import AttemptResult, Resolvers
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.conda.installer import host_target
from envdoctor.packages.ecosystem import Package
from envdoctor.search.causes.model import Link, Problem
from envdoctor.search.oracle import Run
from envdoctor.state import ENDS, OTHER, PYTHON, End, Key, State
from envdoctor.supervisor.protocol import Step
from envdoctor.trials.environments import Environments, InstallPlan
from envdoctor.trials.run_once import run_once
from envdoctor.util.package_syntax import CommandWords
from envdoctor.util.versions import minor_version

T = TypeVar("T")
_STEP_SECONDS = 120


class PythonTrials(Trials):
    """They are for sides of which no real environment can be edited."""

    def __init__(
        self, mixer: Mixer, environments: Environments, resolvers: Resolvers, *, is_on_host: bool = False
    ) -> None:
        self._is_on_host = is_on_host
        self.notes = []
        self._mixer = mixer
        self._environments = environments
        self._resolvers = resolvers
        self._releases = ReleaseFinder(mixer, resolvers, self.notes)
        recipe = mixer.make_recipe(State({}))
        self._spec, self._build = recipe.environment, recipe.build
        # The top-level modules of each pip package.
        self._modules: dict[Key, list[str]] = {}
        self._completed: dict[State, State] = {}

    def prepare(self, executor: Executor, opened: Mapping[End, list[str]]) -> Problem:
        """Install both ends, without what cannot be rebuilt, and find which packages must move together."""
        mixer, whole = self._mixer, dict(self._mixer.ends)
        choose_pythons(mixer, (end.get(PYTHON, "") for end in whole.values()), self._resolvers, self.notes)
        leave_out_unavailable(mixer, self.notes)
        omissions = Omissions(mixer, self.notes)
        records = install_ends(mixer, self._read_packages, executor, omissions)
        leave_out_settings(mixer, self._apply_settings, self.notes)
        packages: dict[End, dict[Key, Package]] = {end: {} for end in ENDS}
        for end in ENDS:
            for name, record in records[end].items():
                packages[end][Key("pip", name)] = Package(record["version"], record["requires"])
                self._modules.setdefault(Key("pip", name), []).extend(record["modules"])
                if record["built_from_source"]:
                    mixer.built_from_source.add(name)
            if any(key.kind == "conda" for key in mixer.differing):
                packages[end] |= executor.submit(self._solve_conda, mixer.ends[end]).result()
        links = list(self._releases.list_links(packages))
        for end in ENDS if PYTHON in mixer.differing else ():
            links += executor.submit(list, self._list_tied_to_python(end)).result()
        self.failed_installs = omissions.finish()
        self.is_exact, self.described = mixer.ends == whole, mixer.describe_ends()
        good, bad = mixer.ends["good"], mixer.ends["bad"]
        return Problem(good, bad, links, self._releases.list_between, self._modules, find_used=self._find_used)

    def run(self, state: State) -> Run:
        """Run the command once. The first run of an end also finds out which packages it imports."""
        recipe = replace(apply_fix(self._mixer.make_recipe(state), state), build=self._build)
        if FIX_SYNC in state:
            recipe = self._add_lock_fix(recipe, state)
        is_first = state not in self._completed and state in self._mixer.ends.values()
        if state not in self._completed:
            self._completed[state] = self._releases.add_requirements(state, self._read_requirements)
        run = run_once(partial(self._attempt, self._completed[state], recipe), recipe, list_opened=is_first).run
        series = minor_version(self._mixer.read_python(state))
        return replace(run, bypass=find_bypass(recipe.run, run.opened, series, None)) if is_first else run

    def find_tools(self, keys: Collection[Key]) -> Toolbox:
        """A rebuilt side has uv. If it is the project's lock, the tool of that may be on this machine too."""
        lock = find_lock_file() if self._mixer.sides["bad"].is_projects_lock else None
        tool = lock.describe_tool("default", os.environ, [key.name for key in keys]) if lock else None
        return Toolbox((CommandWords("uv pip install", "uv pip uninstall", "=="),), lock=tool)

    def _add_lock_fix(self, recipe: Recipe, state: State) -> Recipe:
        """Return a recipe in which the user's tool changes the lock in the trial's folder, and so its environment."""
        lock = find_lock_file()
        if not (self._is_on_host and lock and lock.path.parent == Path.cwd() and lock.tool != "pixi"):
            raise Unavailable("the tool of the lock needs the project's own environment. Install that first")
        left_out = re.compile(r"PATH|HOME|TMPDIR|PWD|VIRTUAL_ENV|(?:CONDA|XDG|PYTHON).*|.*_NO_SYNC")
        variables = {name: value for name, value in os.environ.items() if not left_out.fullmatch(name)}
        path = f'PATH="$PATH":{shlex.quote(os.environ.get("PATH", ""))}'
        place = 'UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" PDM_PYTHON="$VIRTUAL_ENV/bin/python"'
        build = f"export {path} {place}\n{apply_fix(recipe, state).build}"
        return replace(recipe, env=variables | recipe.env, build=build)

    def _use_plan(self, state: State, use: Callable[[InstallPlan], T]) -> T:
        *stricter, loosest = self._mixer.list_plans(state)
        for plan in stricter:
            with suppress(Uninstallable):
                return use(plan)
        return use(loosest)

    def _attempt(self, state: State, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        fix = "" if FIX_SYNC in state else state.get(FIX_LINE, "")
        if "conda " in fix:
            raise Unavailable("a rebuilt side has no conda program")
        return self._use_plan(state, lambda plan: self._environments.attempt(replace(plan, fix=fix), recipe, steps))

    def _read_packages(self, state: State) -> PipRecords:
        recipe = Recipe("", self._spec, trace=False)
        return self._use_plan(state, lambda plan: self._environments.read_packages(plan, recipe))

    def _apply_settings(self, state: State, machine: dict[str, str]) -> AttemptResult:
        recipe = Recipe("", self._spec, trace=False, machine=machine)
        return self._attempt(state, recipe, [Step(script="true", timeout=_STEP_SECONDS)])

    def _solve_conda(self, state: State) -> dict[Key, Package]:
        """Return a state's conda packages without their builds, since the solver can choose other ones."""
        *_, plan = self._mixer.list_plans(state)
        solved = self._resolvers.solve_conda(EnvironmentSpec(python=plan.python, conda=plan.conda), host_target())
        return {Key("conda", each.name): Package(each.version, list(each.depends)) for each in solved}

    def _list_tied_to_python(self, end: End) -> Iterator[Link]:
        """Link to Python each package of one end that cannot be installed with the other end's Python."""
        own, other = self._mixer.ends[end], self._mixer.ends[OTHER[end]]
        state = own.edit({PYTHON: other[PYTHON]})
        while True:
            try:
                self._read_packages(state)
                return
            except SetupError as error:
                key = find_named(error, state.list_edits(other))
            if key is None:
                return
            yield Link(end, key, PYTHON)
            state = state.edit({key: other.get(key)})

    def _find_used(self, opened: Sequence[str]) -> set[Key]:
        imported = set(re.findall(r"-packages/(?:__pycache__/)?(\w+)", "\n".join(opened)))
        return {key for key, names in self._modules.items() if not imported.isdisjoint(names)}

    def _read_requirements(self, state: State, name: str) -> list[str]:
        record = self._read_packages(state).get(name)
        return record["requires"] if record else []
