"""Find the environment that a state starts from, and the packages that it has."""

import threading
from concurrent.futures import ThreadPoolExecutor

from envdoctor.doctor.model import Side
from envdoctor.doctor.real.contents import Installed, read_contents
from envdoctor.doctor.real.downloads import Downloads
from envdoctor.doctor.real.ends import Ends
from envdoctor.doctor.real.environment import open_environment
from envdoctor.doctor.real.plan import Base, Planner
from envdoctor.doctor.real.sides import RealSides
from envdoctor.doctor.releases import ReleaseFinder
from envdoctor.engines.build import Resolvers
from envdoctor.errors import Unavailable
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from envdoctor.packages.ecosystem import ECOSYSTEMS, Package
from envdoctor.state import BASE, PYTHON, Key, State

_DOWNLOADS_AT_ONCE = 4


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
