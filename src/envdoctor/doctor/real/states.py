"""Find the real environment that a state starts from, and get the files and variables that turn it into that state."""

import os
import re
import shutil
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from msgspec import Struct

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side
from envdoctor.doctor.real.contents import (
    Contents,
    Installed,
    list_tree,
    read_conda_package,
    read_contents,
    read_pip_folder,
)
from envdoctor.doctor.real.ends import Ends
from envdoctor.doctor.real.environment import Environment, open_environment
from envdoctor.doctor.real.files import Thing
from envdoctor.doctor.real.sides import Plan, RealSides
from envdoctor.doctor.releases import ReleaseFinder
from envdoctor.doctor.sides.uv import run_uv_pip
from envdoctor.engines.common import Resolvers
from envdoctor.errors import SetupError, Unavailable, Uninstallable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.conda.installer import CondaPackage, host_target
from envdoctor.packages.ecosystem import ECOSYSTEMS, Package
from envdoctor.state import BASE, OTHER, PYTHON, End, Key, State
from envdoctor.supervisor.installed import read_conda_records
from envdoctor.trials.environments import PrivatePin
from envdoctor.trials.in_place.view import FileEdits, is_inside, tidy_edits

# The folders of a trial's own, and the variables that lead to them.
_VARIABLES = {"python": ("PYTHONPATH",), "bin": ("PATH",), "lib": ("LD_LIBRARY_PATH", "LIBRARY_PATH")}
_INTERPRETER = re.compile(rb"""\A#!(?:/bin/sh\n'''exec' [^\n]*python[^\n]*\n' '''|/[^\n]*/python[\d.]*(?= |\n))""")
_DOWNLOADS_AT_ONCE = 4


class Downloads:
    """Fetches each release once, from the source that the sides have it from. It is thread-safe."""

    def __init__(self, mixer: Mixer, resolvers: Resolvers, real: RealSides) -> None:
        self._mixer = mixer
        self._resolvers = resolvers
        self._scratch, self._image_platform = real.scratch, real.image_platform
        # Without overlays, a trial could write into uv's cache through a link.
        self._link_mode = "hardlink" if real.host and real.host.runner.has_overlays else "copy"
        self._fetched: dict[object, Installed | SetupError] = {}
        self._locks: dict[object, threading.Lock] = defaultdict(threading.Lock)
        # Once an index is out of reach, each further try would only wait for it again.
        self._outages: dict[str, Unavailable] = {}

    def fetch(self, key: Key, version: str, environment: Environment) -> Installed:
        """Return a release as it was published, for an environment. Raise SetupError if it cannot be had."""
        name = (key, version, environment.minor, environment.root, key.kind == "conda" and environment.prefix)
        source = f"{key.kind} {self._mixer.find_index(key.name)} {self._mixer.has_releases(key.name) or key.name}"
        with self._locks[name]:
            if name not in self._fetched:
                try:
                    if source in self._outages:
                        raise self._outages[source]
                    self._fetched[name] = self._download(key, version, environment)
                except SetupError as error:
                    self._fetched[name] = error
                    if isinstance(error, Unavailable):
                        self._outages[source] = error
        found = self._fetched[name]
        if isinstance(found, SetupError):
            raise found
        return found

    def solve(self, name: str, version: str, environment: Environment, build: str = "*") -> dict[str, CondaPackage]:
        """Return one conda release and the packages that it needs, by name."""
        solved = self._resolvers.conda.solve(host_target(), [f"{name} =={version} {build}"], python=environment.minor)
        return {package.name: package for package in solved}

    def _download(self, key: Key, version: str, environment: Environment) -> Installed:
        name, holders = key.name, self._mixer.list_holders(key, version)
        if holders and all(name in side.unavailable for side in holders):
            raise Uninstallable(holders[0].unavailable[name])
        if any(name in side.editable for side in self._mixer.sides.values()):
            raise Uninstallable("it is a project, and is never taken from an index")
        fetch = self._fetch_pip if key.kind == "pip" else self._fetch_conda
        return fetch(name, version, holders, environment, os.path.realpath(tempfile.mkdtemp(dir=self._scratch)))

    def _fetch_pip(self, name: str, version: str, holders: list[Side], target: Environment, folder: str) -> Installed:
        if not target.python:
            raise Uninstallable(f"{target.label} has no Python to install {name} for")
        pin = self._mixer.find_pin(name, version)
        requirement = pin.requirement if isinstance(pin, PrivatePin) else str(pin)
        project = requirement.partition(" @ ")[2]
        if os.path.isdir(project):  # building it would write into it
            requirement = shutil.copytree(project, f"{folder}.source", symlinks=True)
        options = ["--target", folder, "--no-deps", f"--link-mode={self._link_mode}"]
        # A build can take an hour and then fail, and one for an image would be for this machine.
        was_installed = any(f"{side.python}.".startswith(f"{target.minor}.") for side in holders)
        if target.root or not (project or was_installed):
            options.append("--only-binary=:all:")
        run_uv_pip(
            ["install", "-r", "-", *options, *["--python-platform", self._image_platform] * bool(target.root)],
            [requirement],
            target.python,
            self._resolvers.settings,
            interpreter=None if target.root else target.interpreter,
            index=pin.index if isinstance(pin, PrivatePin) else None,
        )
        return read_pip_folder(folder)[0]

    def _fetch_conda(self, name: str, version: str, holders: list[Side], target: Environment, folder: str) -> Installed:
        build = holders[0].conda_builds.get(name, "*") if holders else "*"
        try:
            solved = self.solve(name, version, target, build)
        except Uninstallable:
            solved = self.solve(name, version, target)
        wanted = [solved[name]]
        if solved[name].noarch == "python" and "python" in solved:
            wanted.append(solved["python"])  # it says where the files go
        self._resolvers.conda.link(wanted, host_target(), Path(folder), runs_at=target.prefix)
        return next(read_conda_package(each, folder) for each in read_conda_records(folder) if each["name"] == name)


class Base(Struct, frozen=True):
    """An environment that trials start from. It has the files and the variables of `end`."""

    environment: Environment
    contents: Contents
    end: End
    # A folder for what the environment has no place for.
    spare: str
    # What each trial adds to it, besides the state's packages.
    projects: list[Installed] = []


class Planner:
    """It is thread-safe."""

    def __init__(self, ends: Ends, downloads: Downloads, scratch: Path) -> None:
        self._things, self._packages, self._mixer = ends.things, ends.packages, ends.mixer
        # Things that a search has come up with, each with its source, by their key and value in a state.
        self.proposed: dict[tuple[Key, str], tuple[Thing, str | None]] = {}
        # The same for edits that are whole already.
        self.added: dict[tuple[Key, str], Plan] = {}
        self._downloads = downloads
        self._scratch = scratch
        self._list_moves = cache(self._compute_moves)

    def find_copy(self, key: Key, state: State, base: Base) -> Installed:
        """Return the files of a state's package. Raise SetupError if they cannot be had."""
        copies = self._packages.list_copies(key, state)
        if base.contents.packages.get(key) in copies:
            return base.contents.packages[key]
        usable = [copy for copy in copies if copy.runs_on(base.environment.python)]
        return usable[0] if usable else self._downloads.fetch(key, state[key], base.environment)

    def plan(self, state: State, base: Base) -> Plan:
        """Return the edits. Raise SetupError if a package cannot be had."""
        plan = Plan()
        removed, added = self._list_swaps(state, base)
        kept = base.contents.owners
        for installed in removed:
            plan.files |= {path: None for path in installed.files if all(each in removed for each in kept[path])}
        for key, (thing, sources) in self._things.items():
            wanted: End = "good" if state.get(key) == self._mixer.ends["good"].get(key) else "bad"
            self._place_thing(plan, thing, sources[wanted], state, base, wanted)
        for thing, source in filter(None, map(self.proposed.get, state.items())):
            self._place_thing(plan, thing, source, state, base, "good")
        for more in filter(None, map(self.added.get, state.items())):
            plan.optional_files |= more.optional_files
            plan.variables |= more.variables
        for installed, folder in added:
            plan.files |= self._list_moves(installed, folder, base.environment)
        for name, variables in _VARIABLES.items():
            if any(source and path.startswith(f"{base.spare}/{name}/") for path, source in plan.files.items()):
                plan.prepended |= dict.fromkeys(variables, f"{base.spare}/{name}")
        plan.files = tidy_edits(plan.files, base.environment.root)
        return plan

    def _list_swaps(self, state: State, base: Base) -> tuple[set[Installed], list[tuple[Installed, str]]]:
        """Return the copies of packages to take out, and those to put in, each with its folder."""
        own = base.contents
        compared = {key for each in (state, *self._mixer.ends.values()) for key in each if key.kind in ("pip", "conda")}
        # Of a project, which no state lists, each environment keeps its own.
        swaps = [
            (own.packages.get(key), self.find_copy(key, state, base) if key in state else None)
            for key in sorted(compared)
        ]
        names = {*own.shadows, *(key.name for key in state if key.kind == "install")}
        swaps += [(own.shadows.get(name), self._packages.find_shadow(name, state, own)) for name in sorted(names)]
        swaps += [(None, project) for project in base.projects if project.key not in compared]
        removed, added = set(), []
        for old, new in swaps:
            if old and old is not new:
                removed.add(old)
            if new and old is not new:
                default = f"{base.spare}/python" if new.hides else base.environment.site
                folder = old.folder if old else base.environment.prefix if new.key.kind == "conda" else default
                if folder is None:
                    raise Uninstallable(f"{base.environment.label} has no place for {new.key.name}")
                added.append((new, folder))
        return removed, added

    def _compute_moves(self, installed: Installed, folder: str, environment: Environment) -> FileEdits:
        """Return where each file of a package goes in another environment."""
        moves: FileEdits = {}
        prefix = re.sub(r"/lib(?:64)?/python[^/]*/[^/]*-packages$", "", installed.folder)
        for path in installed.files:
            source = installed.root + path
            if path.rpartition("/")[0] in (f"{prefix}/bin", f"{installed.folder}/bin"):
                script = source if path in installed.damaged else self._adapt_script(source, environment)
                moves[f"{environment.bin}/{os.path.basename(path)}"] = script
            elif path.startswith(f"{installed.folder}/"):
                moves[folder + path[len(installed.folder) :]] = source
            elif path.startswith(f"{prefix}/"):
                moves[f"{environment.prefix}{path[len(prefix) :]}"] = source
        return moves

    def _adapt_script(self, source: str, environment: Environment) -> str:
        """Return a file that is a package's command, made to start the environment's Python."""
        if os.path.islink(source):
            return source
        with open(source, "rb") as file:
            start = file.read(4096)
            match = _INTERPRETER.match(start)
            if not (match and environment.interpreter):
                return source
            rest = start[match.end() :] + file.read()
        python = os.fsencode(environment.interpreter)
        line = b"#!/bin/sh\n'''exec' \"" + python + b'" "$0" "$@"\n\' \'\'\'' if b" " in python else b"#!" + python
        descriptor, path = tempfile.mkstemp(dir=self._scratch)
        with open(descriptor, "wb") as script:
            script.write(line + rest)
        os.chmod(path, 0o755)
        return path

    def _place_thing(self, plan: Plan, thing: Thing, source: str | None, state: State, base: Base, wanted: End) -> None:
        own, other = thing.places[base.end], thing.places[OTHER[base.end]]
        places = []
        if wanted != base.end:
            is_binary = thing.key.kind != "file"
            # The loader looks in a conda prefix before it looks at any variable.
            if own and is_binary and source and not is_inside(own, [f"{base.environment.prefix}/lib"]):
                plan.optional_files[own] = source
            elif own:
                places.append(own)
            if thing.spare and source and (is_binary or not own):
                folder, name = thing.spare
                places.append(f"{base.environment.site if folder == 'site' else f'{base.spare}/{folder}'}/{name}")
                # ctypes asks the linker for a library by this name.
                if thing.key.kind == "library" and not own:
                    places.append(re.sub(r"\.so[.\d]+$", ".so", places[-1]))
        # A variable of the other side may lead to its place, which must then have the same.
        named = [os.path.realpath(value) for value in state.select("env").values() if value.startswith("/")]
        if other and wanted == base.end and other != own and not base.environment.root and is_inside(other, named):
            places.append(other)
        for place in places:
            place = place.rstrip("/")
            plan.files[place] = None
            plan.files |= {place + path[len(source) :]: path for path in list_tree(source)} if source else {}
            if source and os.path.isdir(source) and not list_tree(source):
                plan.files[f"{place}/.empty"] = __file__  # an edit is a file, and any will do


class States:
    """It is thread-safe. What cannot be listed is said in `notes`."""

    def __init__(self, real: RealSides, ends: Ends, resolvers: Resolvers, notes: list[str]) -> None:
        self.ends, self.mixer, self.scratch = ends, ends.mixer, real.scratch
        self.bases = {
            end: Base(each, ends.contents[end], end, real.machines[end].spare)
            for end, each in real.environments.items()
        }
        # The Python of each base, as a state has it. An environment may not have its lock's yet.
        self.pythons = {
            end: base.environment.python if real.sides[end].source == "lock" else self.mixer.ends[end].get(PYTHON)
            for end, base in self.bases.items()
        }
        self.releases = ReleaseFinder(self.mixer, resolvers, notes)
        self.downloads = Downloads(self.mixer, resolvers, real)
        self.planner = Planner(ends, self.downloads, real.scratch)
        self._real = real
        self._empty: dict[str, Base] = {}
        self._lock = threading.Lock()

    def find_base(self, state: State) -> Base:
        """Return the environment that a state's trial starts from. For another Python, that is an empty one."""
        python, ends = state.get(PYTHON), self.mixer.ends
        allowed = [base for end, base in self.bases.items() if ends[end].get(BASE) == state.get(BASE)]
        for base in allowed:
            if self.pythons[base.end] == python:
                return base
        base = allowed[-1]
        if base.environment.root:
            raise Unavailable(f"{base.environment.label} cannot be given another Python")
        version = self.mixer.read_python(state)
        with self._lock:
            if version not in self._empty:
                self._empty[version] = self._make_empty(version, base)
        return self._empty[version]

    def list_packages(self, state: State) -> dict[Key, Installed]:
        """Return the packages of a state that can be run."""
        base = self.find_base(state)
        return {key: self.planner.find_copy(key, state, base) for key in state if key.kind in ("pip", "conda")}

    def complete(self, state: State) -> State:
        """Return a state with the dependencies that its releases need, if no side has them. Raise SetupError."""
        base = self.find_base(state)

        def read_requirements(state: State, name: str) -> list[str]:
            return self.planner.find_copy(Key("pip", name), state, base).package.requires

        own = {key: installed.package.version for key, installed in base.contents.packages.items()}
        others = [key for key in state if key.kind == "pip" and own.get(key) != state[key]]
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(lambda key: self.planner.find_copy(key, state, base), others))
        if all(end.get(PYTHON) != state.get(PYTHON) for end in self.mixer.ends.values()):
            lines = [line for name in state.select("pip") for line in read_requirements(state, name)]
            state = self.releases.add_backports(state, lines)
        return self._add_conda_requirements(self.releases.add_requirements(state, read_requirements), base)

    def _make_empty(self, python: str, like: Base) -> Base:
        """Return an environment with only a Python from conda-forge, and the variables and projects of a real one."""
        built = self._real.engine.prepare(Recipe("", EnvironmentSpec(python=python)), lambda _: None)
        prefix = built.variables.get("VIRTUAL_ENV") or built.variables["CONDA_PREFIX"]
        side = Side(f"Python {python}", "environment", interpreter=f"{prefix}/bin/python")
        environment = open_environment(side, like.environment.variables, self._real.scratch)
        unlisted = [each for key, each in like.contents.packages.items() if key not in self.mixer.ends[like.end]]
        projects = [each for each in unlisted if each.key.kind == "pip" and each.runs_on(environment.python)]
        return Base(environment, read_contents(environment, with_conda=False), like.end, like.spare, projects)

    def _add_conda_requirements(self, state: State, base: Base) -> State:
        """Give a conda release in between the dependencies that it needs. Prefer a side's version."""

        def list_unmet(key: Key, among: State) -> set[str]:
            packages = {name: Package(version) for name, version in among.select("conda").items()}
            unmet = ECOSYSTEMS["conda"].list_unmet(self.planner.find_copy(key, state, base).package, {}, packages, None)
            return {name for name in unmet if not name.startswith(("__", "python", "cpython"))}

        for key in [key for key in state if key.kind == "conda" and self.mixer.is_between(key, state[key])]:
            for name in list_unmet(key, state):
                fitting = [end for end in self.mixer.ends.values() if name not in list_unmet(key, end)]
                needed = Key("conda", name)
                if fitting:
                    version = fitting[0][needed]
                else:
                    version = self.downloads.solve(key.name, state[key], base.environment)[name].version
                state = state.edit({needed: version})
        return state
