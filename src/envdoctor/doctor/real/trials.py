"""`Trials` that start from a real environment, and edit only what differs."""

import os
import shlex
import tempfile
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from itertools import product

from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.doctor.model import FIX_LINE, Fix, Side, Toolbox, apply_fix
from envdoctor.doctor.packages import list_needs
from envdoctor.doctor.python.ends import choose_pythons, leave_out_settings
from envdoctor.doctor.real import remedies
from envdoctor.doctor.real.contents import Contents, Installed, read_contents
from envdoctor.doctor.real.downloads import Downloads
from envdoctor.doctor.real.ends import Ends
from envdoctor.doctor.real.environment import Environment, open_environment
from envdoctor.doctor.real.files import Thing
from envdoctor.doctor.real.machines import Plan
from envdoctor.doctor.real.plan import Base, Planner
from envdoctor.doctor.real.sides import RealSides, point_uv_at
from envdoctor.doctor.real.variables import hide_logins, list_secrets, list_vague
from envdoctor.doctor.releases import ReleaseFinder
from envdoctor.engines.build import Resolvers
from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.ecosystem import Package
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.packages.registry import ECOSYSTEMS
from envdoctor.search.causes.model import ENDS, OTHER, End, Link, Problem
from envdoctor.search.runs import Run
from envdoctor.state import BASE, PYTHON, Key, State
from envdoctor.util.text import join_limited

_DOWNLOADS_AT_ONCE = 4


class RealTrials:
    """Implements `Trials`. A state whose Python no side has here starts from an empty environment of that Python."""

    def __init__(self, real: RealSides, resolvers: Resolvers) -> None:
        self.notes: list[str] = []
        self.is_exact = True
        self.covered = ("pip", "conda", "env") if len(real.environments) == 2 else ()
        self.scratch = real.scratch
        self._real = real
        self._records_all = False
        self._resolvers = resolvers
        self._empty: dict[str, Base] = {}
        self._lock = threading.Lock()
        self._has_run: set[State] = set()
        self._has_stranger = any(side.is_strangers for side in real.sides.values())

    @property
    def described(self) -> tuple[Side, Side]:
        """Return the versions, variables and settings of both ends."""
        return self.mixer.describe_end("good"), self.mixer.describe_end("bad")

    def prepare(self, executor: Executor, opened: Mapping[End, list[str]]) -> Problem:
        """Read the real sides, fetch what another has besides, and find which differences must move together."""
        real = self._real
        self._ends = Ends(real, opened)
        mixer = self.mixer = self._ends.mixer
        self._bases = {
            end: Base(each, self._ends.contents[end], end, real.machines[end].spare)
            for end, each in real.environments.items()
        }
        self.releases = ReleaseFinder(mixer, self._resolvers, self.notes)
        self._downloads = Downloads(mixer, self._resolvers, real)
        self._planner = Planner(self._ends, self._downloads, real.scratch)
        if len(self._bases) < 2 and mixer.ends["good"].get(PYTHON) != mixer.ends["bad"].get(PYTHON):
            listed = [state[PYTHON] for end, state in mixer.ends.items() if end not in self._bases]
            choose_pythons(mixer, listed, self._resolvers, self.notes)
        self._leave_out_unprovable_damage()
        copies = {end: self._collect_packages(end, executor) for end in ENDS}
        if mixer.ends["good"].select("machine") != mixer.ends["bad"].select("machine"):
            leave_out_settings(mixer, self._apply_settings, self.notes)
        good, bad = mixer.ends["good"], mixer.ends["bad"]
        links = [*self._ends.links, *self._ends.packages.list_links(good.list_edits(bad))]
        links += self._list_links(copies, executor)
        aliases = {
            key: [key.name.removeprefix("lib").partition(".")[0]] for key in self._ends.things if key.kind == "library"
        }
        for key, installed in (item for end in ENDS for item in copies[end].items()):
            aliases[Key("install", key.name)] = aliases[key] = [*aliases.get(key, ()), *installed.modules]
        return Problem(
            good,
            bad,
            links,
            self.releases.list_between,
            aliases,
            find_used=self._find_used,
            vague=list_vague(mixer.ends),
            can_try=self._can_try if len(self._bases) == 2 else None,
            starts_from_bad=any(base.environment.root for base in self._bases.values()),
        )

    def run(self, state: State) -> Run:
        """Run the command once. The first run of an end also records which files it opens."""
        is_watched = self._records_all or (len(self._bases) < 2 and state in self.mixer.ends.values())
        is_first = is_watched and state not in self._has_run and FIX_LINE not in state
        self._has_run.add(state)
        base, plan = self._plan(state)
        recipe = replace(
            self._real.recipe, env=self._list_variables(state, base, plan), machine=state.select("machine")
        )
        if FIX_LINE in state:
            recipe = self._prepare_fix(apply_fix(recipe, state), base)
        return self._real.machines[base.end].run(base.environment, plan, recipe, is_first=is_first)

    def start_alone(self) -> tuple[Environment, Contents]:
        """Return the bad side, for a search that has no other. Each state's first run then records what it opens."""
        self._records_all = True
        return self._bases["bad"].environment, self._bases["bad"].contents

    def add_thing(self, thing: Thing, value: str, source: str | None) -> None:
        """Make a state in which a thing has this value get it from `source`, or lack it."""
        self._planner.proposed[thing.key, value] = thing, source

    def list_packages(self, state: State) -> dict[Key, Installed]:
        """Return the packages of a state that can be run."""
        base = self._find_base(state)
        return {key: self._planner.find_copy(key, state, base) for key in state if key.kind in ("pip", "conda")}

    def complete(self, state: State) -> State:
        """Return a state with the dependencies that its releases need, if no side has them. Raise SetupError."""
        base = self._find_base(state)

        def read_requirements(state: State, name: str) -> list[str]:
            return self._planner.find_copy(Key("pip", name), state, base).package.requires

        own = base.contents.packages
        others = [
            key for key in state if key.kind == "pip" and (key not in own or own[key].package.version != state[key])
        ]
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(lambda key: self._planner.find_copy(key, state, base), others))
        return self._add_conda_requirements(self.releases.add_requirements(state, read_requirements), base)

    def describe_with(self, good: State) -> tuple[Side, Side]:
        """Return both sides as `described` does, with a good one that a search has found."""
        mixer = copy(self.mixer)
        mixer.ends = {**mixer.ends, "good": good}
        return mixer.describe_end("good"), mixer.describe_end("bad")

    def find_tools(self, keys: Collection[Key]) -> Toolbox:
        """Return the bad side's installers, and the ways to undo each difference that is no version."""
        if "bad" not in self._bases:
            return remedies.describe_plain_tools(self._real.shell)
        environment, ends = self._bases["bad"].environment, self._ends
        toolbox = remedies.find_tools(environment, ends.contents["bad"])
        return replace(toolbox, remedies={key: self._list_remedies(toolbox, key) for key in keys})

    def _list_remedies(self, toolbox: Toolbox, key: Key) -> list[Fix]:
        ends, environments = self._ends, self._real.environments
        if key.kind == "install":
            return remedies.list_install_remedies(key.name, ends.contents, environments["bad"], toolbox)
        thing = self._planner.proposed.get((key, "hidden")) or ends.things.get(key)
        return remedies.list_thing_remedies(thing[0], environments, ends.owners, toolbox) if thing else []

    def _find_base(self, state: State) -> Base:
        python, ends = state.get(PYTHON), self.mixer.ends
        allowed = [base for end, base in self._bases.items() if ends[end].get(BASE) == state.get(BASE)]
        for base in allowed:
            if ends[base.end].get(PYTHON) == python:
                return base
        base = allowed[-1]
        if base.environment.root:
            raise Unavailable(f"{base.environment.label} cannot be given another Python")
        version = self.mixer.read_python(state)
        with self._lock:
            if version not in self._empty:
                self._empty[version] = self._make_empty(version, base)
        return self._empty[version]

    def _make_empty(self, python: str, like: Base) -> Base:
        """Return an environment with only a Python from conda-forge, and the variables and projects of a real one."""
        built = self._real.engine.prepare(Recipe("", EnvironmentSpec(python=python)), lambda _: None)
        prefix = built.variables.get("VIRTUAL_ENV") or built.variables["CONDA_PREFIX"]
        side = Side(f"Python {python}", "environment", interpreter=f"{prefix}/bin/python")
        environment = open_environment(side, like.environment.variables, self._real.scratch)
        unlisted = [each for key, each in like.contents.packages.items() if key not in self.mixer.ends[like.end]]
        projects = [each for each in unlisted if each.key.kind == "pip" and each.runs_on(environment.python)]
        return Base(environment, read_contents(environment, with_conda=False), like.end, like.spare, projects)

    def _plan(self, state: State) -> tuple[Base, Plan]:
        base = self._find_base(state)
        plan = self._planner.plan(self.complete(state), base)
        if self._has_stranger and not base.environment.root and not self._is_own_fix(state):
            plan.files |= hide_logins(base.environment)
        # A folder with an edit is protected, or else the trial is refused.
        plan.files |= {f"{folder}/.envdoctor-fix": None for folder in state.select("fix folder")}
        return base, plan

    def _add_conda_requirements(self, state: State, base: Base) -> State:
        """Give a conda release in between the dependencies that it needs. Prefer a side's version."""

        def list_unmet(key: Key, among: State) -> set[str]:
            packages = {name: Package(version) for name, version in among.select("conda").items()}
            unmet = ECOSYSTEMS["conda"].list_unmet(
                self._planner.find_copy(key, state, base).package, {}, packages, None
            )
            return {name for name in unmet if not name.startswith(("__", "python", "cpython"))}

        for key in [key for key in state if key.kind == "conda" and self.mixer.is_between(key, state[key])]:
            for name in list_unmet(key, state):
                fitting = [end for end in self.mixer.ends.values() if name not in list_unmet(key, end)]
                needed = Key("conda", name)
                version = (
                    fitting[0][needed] if fitting else self._downloads.solve(key, state[key], base.environment)[name]
                )
                state = state.edit({needed: version})
        return state

    def _can_try(self, state: State) -> bool:
        with suppress(SetupError):
            base, plan = self._plan(state)
            self._real.machines[base.end].check(base.environment, plan)
            return True
        return False

    def _is_own_fix(self, state: State) -> bool:
        """Return whether a state is the user's own environment with a fix. Its installer needs the user's logins."""
        return FIX_LINE in state and "bad" in self._bases

    def _list_variables(self, state: State, base: Base, plan: Plan) -> dict[str, str]:
        environment = base.environment
        variables = environment.variables | point_uv_at(environment)
        if self._has_stranger and not environment.root and not self._is_own_fix(state):
            given = [name for side in self._real.sides.values() for name in side.added_env]
            variables = {name: variables[name] for name in variables.keys() - list_secrets(variables, given)}
        own = self.mixer.ends[base.end] if environment.root or len(self._bases) == 2 else State.of(env=variables)
        for key in {key for each in (state, *self.mixer.ends.values()) for key in each if key.kind == "env"}:
            if key not in state:
                variables.pop(key.name, None)
            elif state[key] != own.get(key) or key.name not in variables:
                variables[key.name] = f"{environment.bin}:{state[key]}" if key.name == "PATH" else state[key]
        for name, folder in plan.prepended.items():
            variables[name] = ":".join(filter(None, [folder, variables.get(name)]))
        return variables

    def _prepare_fix(self, recipe: Recipe, base: Base) -> Recipe:
        """Let `uv run` sync as it does for the user, and fail a fix that replaces Python or the user's project."""
        variables = {name: value for name, value in recipe.env.items() if name != "UV_NO_SYNC"}
        if not base.environment.root:
            # uv must not ask the default index for what the user gets from another.
            variables = read_indexes().variables() | variables
            tools = tempfile.mkdtemp(dir=self._real.scratch)
            os.symlink(find_uv_bin(), f"{tools}/uv")
            variables["PATH"] = f"{variables.get('PATH', os.defpath)}:{tools}"
            if self._real.host and not self._real.host.runner.has_overlays:
                variables |= {name: f"{tools}/{name}" for name in ("UV_CACHE_DIR", "PIP_CACHE_DIR", "CONDA_PKGS_DIRS")}
        return replace(recipe, env=variables, build=f"{{ {recipe.build}; }} || exit\n{_write_guards(base)}")

    def _apply_settings(self, state: State, machine: dict[str, str]) -> None:
        for end, base in self._bases.items():
            recipe = Recipe("true", env=base.environment.variables, machine=machine, trace=False, network=True)
            self._real.machines[end].run(base.environment, Plan(), recipe)

    def _leave_out_unprovable_damage(self) -> None:
        """A damaged package can be told from its version only if a whole copy of that version can be had."""
        for end, key in list(self._ends.packages.list_damaged()):
            install = Key("install", key.name)
            if key in self.mixer.ends[OTHER[end]] and OTHER[end] in self._bases and self._has_same_version(key):
                continue
            try:
                self._downloads.fetch(key, self.mixer.ends[end][key], self._bases[end].environment)
            except SetupError as error:
                label = self._ends.packages.labels[end].pop(key.name)
                self.mixer.replace_value(install, None, (end,))
                self.notes.append(
                    f"{key.name} in {self._real.sides[end].label} is not as it was installed ({label}). "
                    f"A whole copy could not be tried: {error.summary}"
                )

    def _has_same_version(self, key: Key) -> bool:
        return self.mixer.ends["good"].get(key) == self.mixer.ends["bad"].get(key)

    def _collect_packages(self, end: End, executor: Executor) -> dict[Key, Installed]:
        """Return the packages of an end. One that cannot be had is left out, or replaced by the other side's."""
        state = self.mixer.ends[end]
        base = self._find_base(state)
        keys = [key for key in state if key.kind in ("pip", "conda")]
        futures = {key: executor.submit(self._planner.find_copy, key, state, base) for key in keys}
        copies, missing = {}, defaultdict(list)
        for key, future in futures.items():
            try:
                copies[key] = future.result()
            except SetupError as error:
                other = self.mixer.ends[OTHER[end]].get(key)
                substitute = other if other != state[key] else None
                self.mixer.replace_value(key, substitute, (end,))
                self.is_exact = False
                instead = "the other side's is used" if substitute else "it is left out"
                missing[instead, error.summary].append(f"{key.name} {state[key]}")
        for (instead, reason), names in missing.items():
            self.notes.append(f"{join_limited(names, 10)} cannot be installed, so {instead}: {reason}")
        return copies

    def _list_links(self, copies: Mapping[End, dict[Key, Installed]], executor: Executor) -> Iterator[Link]:
        """Yield the links that the metadata gives, and those to a Python for which a package cannot be had."""
        states = self.mixer.ends
        differing = states["good"].list_edits(states["bad"])
        for end, kind in product(ENDS, ("pip", "conda")):
            own, other = (
                {key.name: each.package for key, each in copies[side].items() if key.kind == kind}
                for side in (end, OTHER[end])
            )
            for names in list_needs(kind, own, other, self.mixer.read_python(states[end])):
                package, dependency = (Key(kind, name) for name in names)
                if package in differing and dependency in differing:
                    yield Link(end, package, dependency)
        for end in ENDS if PYTHON in differing and BASE not in states["bad"] else ():
            keys = [key for key in copies[end] if key in differing]
            mixes = [states[OTHER[end]].edit({key: states[end][key]}) for key in keys]
            yield from (
                Link(end, key, PYTHON)
                for key, fits in zip(keys, executor.map(self._can_try, mixes), strict=True)
                if not fits
            )

    def _find_used(self, opened: Sequence[str]) -> set[Key]:
        used = {key for key, (thing, _) in self._ends.things.items() if key.kind != "file" or thing.spare is None}
        for contents in self._ends.contents.values():
            owners = {each.key for path in opened for each in contents.owners.get(path, ())}
            used |= owners | {Key("install", key.name) for key in owners}
        return used | {Key("file", path) for path in opened}


def _write_guards(base: Base) -> str:
    """Return a script that fails if an editable project, or conda's series of Python, is no longer there."""
    environment = base.environment
    tests = {}
    for installed in base.contents.packages.values():
        if installed.record and installed.record["editable"]:
            name = os.path.basename(installed.record["path"]).partition("-")[0]
            tests[installed.key.name] = (
                f"grep -qs editable {shlex.quote(f'{installed.folder}/{name}')}-*/direct_url.json"
            )
    if environment.is_conda and environment.minor and not environment.root:
        tests["Python"] = f"ls {shlex.quote(f'{environment.prefix}/conda-meta/python-{environment.minor}')}.*"
    return "\n".join(
        f"{test} || {{ echo error: it replaces {shlex.quote(name)} >&2; exit 1; }}" for name, test in tests.items()
    )
