"""`Trials` that start from a real environment and edit only what differs, and the problem that they give a search."""

import os
import shlex
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor.doctor.lock_files import NO_SYNC, LockTool, find_lock_file
from envdoctor.doctor.model import FIX_LINE, FIX_SYNC, Fix, Toolbox, Trials, apply_fix
from envdoctor.doctor.omissions import Omissions, choose_pythons, leave_out_settings
from envdoctor.doctor.real import remedies
from envdoctor.doctor.real.contents import Installed
from envdoctor.doctor.real.ends import Ends
from envdoctor.doctor.real.environment import hide_logins, list_secrets, list_vague
from envdoctor.doctor.real.sides import Plan, RealSides
from envdoctor.doctor.real.states import Base, States
from envdoctor.engines.common import Resolvers
from envdoctor.errors import SetupError
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.search.causes.model import Link, Problem
from envdoctor.search.oracle import Run
from envdoctor.state import BASE, ENDS, OTHER, PYTHON, End, Key, State
from envdoctor.trials.in_place.view import FileEdits
from envdoctor.util.versions import minor_version

_CACHES = ("CONDA_PKGS_DIRS", *(f"{tool}_CACHE_DIR" for tool in ("UV", "PIP", "POETRY", "PDM", "PIPENV", "PIXI")))


class RealTrials(Trials):
    """`states` is there once they are prepared."""

    def __init__(self, real: RealSides, resolvers: Resolvers) -> None:
        self.notes = []
        self.covered = ("pip", "conda", "env") if len(real.environments) == 2 else ()
        # Whether the first run of every state records the files that it opens.
        self.records_all = False
        self._real = real
        self._resolvers = resolvers
        self._has_run: set[State] = set()

    def prepare(self, executor: Executor, opened: Mapping[End, list[str]]) -> Problem:
        """Read the real sides, fetch what another has besides, and find which differences must move together."""
        self.states = States(self._real, Ends(self._real, opened), self._resolvers, self.notes)
        mixer = self.states.mixer
        if listed := {state.get(PYTHON, "") for state in mixer.ends.values()} - {"", *self.states.pythons.values()}:
            choose_pythons(mixer, listed, self._resolvers, self.notes)
        if mixer.ends["good"].select("machine") != mixer.ends["bad"].select("machine"):
            leave_out_settings(mixer, self._apply_settings, self.notes)
        omissions = Omissions(mixer, self.notes)
        problem = _describe_problem(self.states, self._can_try, omissions, executor)
        self.failed_installs = omissions.finish()
        self.is_exact, self.described = not omissions.has_left_out, mixer.describe_ends()
        return replace(problem, good=mixer.ends["good"], bad=mixer.ends["bad"])

    def run(self, state: State) -> Run:
        """Run the command once. The first run of an end also records which files it opens."""
        is_watched = self.records_all or (len(self.states.bases) < 2 and state in self.states.mixer.ends.values())
        is_first = is_watched and state not in self._has_run and FIX_LINE not in state
        self._has_run.add(state)
        base, plan = self._plan(state)
        variables = self._list_variables(state, base, plan)
        recipe = replace(self._real.recipe, env=variables, machine=state.select("machine"))
        if FIX_LINE in state:
            python = minor_version(self.states.mixer.read_python(state))
            recipe = _prepare_fix(apply_fix(recipe, state), base, self._real, python, changes_lock=FIX_SYNC in state)
        return self._real.machines[base.end].run(base.environment, plan, recipe, is_first=is_first)

    def find_tools(self, keys: Collection[Key]) -> Toolbox:
        """Return the bad side's installers, and the ways to undo each difference that is no version."""
        if "bad" not in self.states.bases:
            return remedies.describe_plain_tools(self._real.shell)
        environment, ends = self.states.bases["bad"].environment, self.states.ends
        toolbox = remedies.find_tools(environment, ends.contents["bad"], self._find_lock_tool(keys))
        return replace(toolbox, remedies={key: self._list_remedies(toolbox, key) for key in keys})

    def _find_lock_tool(self, keys: Collection[Key]) -> LockTool | None:
        """Return the tool of the project's lock, if the bad side is what that tool installs."""
        side, prefix = self._real.sides["bad"], self.states.bases["bad"].environment.prefix
        lock = None if side.image or (side.source == "lock" and not side.is_projects_lock) else find_lock_file()
        if not (lock and prefix in lock.list_environments(self._real.shell)):
            return None
        return lock.describe_tool(str(prefix), self._real.shell, [key.name for key in keys])

    def _list_remedies(self, toolbox: Toolbox, key: Key) -> list[Fix]:
        ends, environments = self.states.ends, self._real.environments
        if key.kind == "install":
            return remedies.list_install_remedies(key.name, ends.contents, environments["bad"], toolbox)
        thing = self.states.planner.proposed.get((key, "hidden")) or ends.things.get(key)
        return remedies.list_thing_remedies(thing[0], environments, ends.owners, toolbox) if thing else []

    def _plan(self, state: State) -> tuple[Base, Plan]:
        # A folder with an edit is protected, or else the trial is refused.
        guarded: FileEdits = {f"{folder}/.envdoctor-fix": None for folder in state.select("fix folder")}
        if FIX_SYNC in state:  # the tool installs all that the lock has
            return self.states.bases["bad"], Plan(guarded)
        base = self.states.find_base(state)
        plan = self.states.planner.plan(self.states.complete(state), base)
        plan.files |= guarded
        if self._hides_secrets(state, base):
            plan.files |= hide_logins(base.environment)
        return base, plan

    def _can_try(self, state: State) -> bool:
        with suppress(SetupError):
            base, plan = self._plan(state)
            self._real.machines[base.end].check(base.environment, plan)
            return True
        return False

    def _hides_secrets(self, state: State, base: Base) -> bool:
        """Return whether a stranger's packages may run here. A fix in the user's own environment needs the logins."""
        is_own_fix = FIX_LINE in state and "bad" in self.states.bases
        has_stranger = any(side.is_strangers for side in self._real.sides.values())
        return has_stranger and not base.environment.root and not is_own_fix

    def _list_variables(self, state: State, base: Base, plan: Plan) -> dict[str, str]:
        environment = base.environment
        variables = environment.variables | environment.point_tools_here()
        if self._hides_secrets(state, base):
            given = [name for side in self._real.sides.values() for name in side.added_env]
            variables = {name: variables[name] for name in variables.keys() - list_secrets(variables, given)}
        ends = self.states.mixer.ends
        own = ends[base.end] if environment.root or len(self.states.bases) == 2 else State.of(env=variables)
        for key in {key for each in (state, *ends.values()) for key in each if key.kind == "env"}:
            if key not in state:
                variables.pop(key.name, None)
            elif state[key] != own.get(key) or key.name not in variables:
                variables[key.name] = f"{environment.bin}:{state[key]}" if key.name == "PATH" else state[key]
        for name, folder in plan.prepended.items():
            variables[name] = ":".join(filter(None, [folder, variables.get(name)]))
        return variables | plan.variables

    def _apply_settings(self, state: State, machine: dict[str, str]) -> None:
        for end, base in self.states.bases.items():
            recipe = Recipe("true", env=base.environment.variables, machine=machine, trace=False, network=True)
            self._real.machines[end].run(base.environment, Plan(), recipe)


def _prepare_fix(recipe: Recipe, base: Base, real: RealSides, python: str, *, changes_lock: bool) -> Recipe:
    """Let `uv run` sync as it does for the user, and fail a fix that replaces the user's project or this Python."""
    variables = {name: value for name, value in recipe.env.items() if name not in NO_SYNC}
    if not base.environment.root:
        # uv must not ask the default index for what the user gets from another. A lock has its own settings.
        variables = variables if changes_lock else read_indexes().variables() | variables
        tools = tempfile.mkdtemp(dir=real.scratch)
        os.symlink(find_uv_bin(), f"{tools}/uv")
        variables["PATH"] = f"{variables.get('PATH', os.defpath)}:{tools}"
        if real.host and not real.host.runner.has_overlays:
            variables |= {name: f"{tools}/{name}" for name in _CACHES}
    return replace(recipe, env=variables, build=f"{{ {recipe.build}; }} || exit\n{_write_guards(base, python)}")


def _write_guards(base: Base, python: str) -> str:
    """Return a script that fails if an editable project, or conda's series of Python, is no longer there."""
    environment = base.environment
    tests = {}
    for installed in base.contents.packages.values():
        if installed.record and installed.record["editable"]:
            name = os.path.basename(installed.record["path"]).partition("-")[0]
            start = shlex.quote(f"{installed.folder}/{name}")
            tests[installed.key.name] = f"grep -qs editable {start}-*/direct_url.json"
    if environment.is_conda and environment.minor and not environment.root:
        tests["Python"] = f"ls {shlex.quote(f'{environment.prefix}/conda-meta/python-{python}')}.*"
    return "\n".join(
        f"{test} || {{ echo error: it replaces {shlex.quote(name)} >&2; exit 1; }}" for name, test in tests.items()
    )


def _describe_problem(
    states: States, can_try: Callable[[State], bool], omissions: Omissions, executor: Executor
) -> Problem:
    """Return what there is to search. What cannot be had is taken out of the ends."""
    ends, mixer = states.ends, states.mixer
    _leave_out_unprovable_damage(states, omissions.notes)
    copies = {end: _collect_packages(end, states, omissions, executor) for end in ENDS}
    packages = {end: {key: installed.package for key, installed in copies[end].items()} for end in ENDS}
    links = [*ends.links, *ends.packages.list_links(mixer.differing), *states.releases.list_links(packages)]
    # A package that cannot be had for the other end's Python must move with its own.
    for end in ENDS if PYTHON in mixer.differing and BASE not in mixer.ends["bad"] else ():
        keys = [key for key in mixer.differing if key in copies[end]]
        fits = executor.map(can_try, [mixer.ends[OTHER[end]].edit({key: mixer.ends[end][key]}) for key in keys])
        links += [Link(end, key, PYTHON) for key, is_fit in zip(keys, fits, strict=True) if not is_fit]
    aliases = {key: [key.name.removeprefix("lib").partition(".")[0]] for key in ends.things if key.kind == "library"}
    for key, installed in (item for end in ENDS for item in copies[end].items()):
        aliases[Key("install", key.name)] = aliases[key] = [*aliases.get(key, ()), *installed.modules]
    return Problem(
        mixer.ends["good"],
        mixer.ends["bad"],
        links,
        states.releases.list_between,
        aliases,
        find_used=partial(_find_used, ends),
        vague=list_vague(mixer.ends),
        can_try=can_try if len(states.bases) == 2 else None,
        starts_from_bad=any(base.environment.root for base in states.bases.values()),
    )


def _leave_out_unprovable_damage(states: States, notes: list[str]) -> None:
    """A damaged package can be told from its version only if a whole copy of that version can be had."""
    mixer, packages = states.mixer, states.ends.packages
    for end, key in list(packages.list_damaged()):
        if OTHER[end] in states.bases and mixer.ends[OTHER[end]].get(key) == mixer.ends[end][key]:
            continue
        try:
            states.downloads.fetch(key, mixer.ends[end][key], states.bases[end].environment)
        except SetupError as error:
            label = packages.labels[end].pop(key.name)
            mixer.replace_value(Key("install", key.name), None, (end,))
            notes.append(
                f"{key.name} in {mixer.sides[end].label} is not as it was installed ({label}). "
                f"A whole copy could not be tried: {error.summary}"
            )


def _collect_packages(end: End, states: States, omissions: Omissions, executor: Executor) -> dict[Key, Installed]:
    """Return the packages of an end. One that cannot be had is left out, or replaced by the other side's."""
    state = states.mixer.ends[end]
    base = states.find_base(state)
    keys = [key for key in state if key.kind in ("pip", "conda")]
    futures = {key: executor.submit(states.planner.find_copy, key, state, base) for key in keys}
    copies = {}
    for key, future in futures.items():
        try:
            copies[key] = future.result()
        except SetupError as error:
            omissions.leave_out(end, key, error)
    return copies


def _find_used(ends: Ends, opened: Sequence[str]) -> set[Key]:
    used = {key for key, (thing, _) in ends.things.items() if key.kind != "file" or thing.spare is None}
    for contents in ends.contents.values():
        owners = {each.key for path in opened for each in contents.owners.get(path, ())}
        used |= owners | {Key("install", key.name) for key in owners}
    return used | {Key("file", path) for path in opened}
