"""Turn a state between two sides into what a trial installs, and into its recipe."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from envdoctor.doctor.model import Side
from envdoctor.matrix.recipe import DEFAULT_PYTHON, LocalPackage, Recipe
from envdoctor.packages.ecosystem import python_markers
from envdoctor.state import BASE, ENDS, OTHER, PYTHON, Edits, End, Key, State
from envdoctor.trials.environments import Installable, InstallPlan, PrivatePin

# The solver chooses these to fit the Python.
_PARTS_OF_PYTHON = ("python_abi", "cpython", "python-gil")
_SETTING_OF_VARIABLE = {"LANG": "locale", "LC_ALL": "locale", "TZ": "timezone"}


class Mixer:
    """`ends` has the two sides as they can be rebuilt. What only one side describes is given to both."""

    def __init__(self, good: Side, bad: Side, recipe: Recipe, local: Mapping[str, LocalPackage]) -> None:
        """`local` has a copy of each wheel or project that a side's `urls` name by its path."""
        self.sides: dict[End, Side] = {"good": good, "bad": bad}
        self.ends = {end: self._fill_in(end) for end in ENDS}
        # The Python to install for a version that conda-forge does not have.
        self.substitutes: dict[str, str] = {}
        self.built_from_source: set[str] = set()
        self._recipe = recipe
        self._local = local
        for name in _PARTS_OF_PYTHON:
            self.replace_value(Key("conda", name), None)
        for variable, setting in _SETTING_OF_VARIABLE.items():
            if any(variable in (side.env or {}) for side in (good, bad)):
                self.replace_value(Key("machine", setting), None)

    @property
    def differing(self) -> Edits:
        """Return the bad end's values that differ from the good end's."""
        return self.ends["good"].list_edits(self.ends["bad"])

    def find_side(self, end: End, kind: str) -> Side:
        """Return the side that an end has one kind of its values from."""
        return self.sides[end if self.sides[end].describes(kind) else OTHER[end]]

    def read_python(self, state: State) -> str:
        """Return the version of Python to install."""
        version = state.get(PYTHON, DEFAULT_PYTHON).partition(" ")[0]  # its build may follow
        return self.substitutes.get(version, version)

    def read_markers(self, state: State) -> dict[str, str]:
        """Return the values of the environment markers in a state's trial, as far as they are not this machine's."""
        return python_markers(self.read_python(state)) | self.sides["bad"].platform

    def replace_value(self, key: Key, value: str | None, ends: tuple[End, ...] = ENDS) -> None:
        """Give the ends another value, because the real one cannot be rebuilt."""
        self.ends |= {end: self.ends[end].edit({key: value}) for end in ends}

    def is_between(self, key: Key, value: str) -> bool:
        """Return whether a package's version is that of neither end."""
        return all(state.get(key) != value for state in self.ends.values())

    def describe_ends(self, good: State | None = None) -> tuple[Side, Side]:
        """Return the sides with what their ends have. `good` is a good end that a search has found."""
        good = self.ends["good"] if good is None else good
        return self._describe_end("good", good), self._describe_end("bad", self.ends["bad"])

    def _describe_end(self, end: End, state: State) -> Side:
        pip = state.select("pip")
        holders = {name: side for name in pip if (side := self._find_holder(name, pip[name]))}
        return replace(
            self.sides[end],
            python=self.read_python(state),
            urls={name: side.urls[name] for name, side in holders.items() if name in side.urls},
            indexes={name: side.indexes[name] for name, side in holders.items() if name in side.indexes},
            **{kind: state.select(kind) for kind in ("pip", "conda", "env", "machine")},
        )

    def make_recipe(self, state: State) -> Recipe:
        """Return the recipe with the state's variables and machine settings."""
        env = state.select("env")
        unset = {name for end in self.ends.values() for name in end.select("env")} - env.keys()
        return replace(
            self._recipe,
            env=self._recipe.env | env,
            unset_env=(*self._recipe.unset_env, *sorted(unset)),
            machine=self._recipe.machine | state.select("machine"),
        )

    def list_plans(self, state: State) -> Iterator[InstallPlan]:
        """Yield what to install: exactly the state, and then looser plans in case conda cannot solve that."""
        python, pip = self.read_python(state), state.select("pip")
        pins = {name: self.find_pin(name, version) for name, version in pip.items()}
        wheels_only = {
            name for name, pin in pins.items() if isinstance(pin, PrivatePin) or pin == f"{name}=={pip[name]}"
        }
        for end in self.ends.values():
            if self.read_python(end) == python:
                wheels_only -= {name for name, _ in end.select("pip").items() & pip.items()}
        # Without conda packages a trial would be a virtual environment, and that change would be blamed on one of them.
        empty = ("python",) if any(end.select("conda") for end in self.ends.values()) else ()
        for conda in dict.fromkeys(self._list_conda_specs(state)):
            yield InstallPlan(python, conda or empty, pins, frozenset(wheels_only - self.built_from_source))

    def find_index(self, name: str) -> str | None:
        """Return the private index that a side has a package from."""
        return self.sides["bad"].indexes.get(name) or self.sides["good"].indexes.get(name)

    def has_releases(self, name: str) -> bool:
        """Return whether a pip package may come from an index: it is no project, and not only from a file or URL."""
        sides = self.sides.values()
        holders = [side for side in sides if name in (side.pip or {})]
        if any(name in side.editable or name in side.unavailable for side in sides):
            return False
        return not holders or any(name not in side.urls for side in holders)

    def _fill_in(self, end: End) -> State:
        """Return a side's state with every kind that a trial can set, and without those that it cannot."""
        side, other = self.sides[end], self.sides[OTHER[end]]
        python = side.python or other.python
        if python and other.python and other.python.startswith(f"{python}."):
            python = other.python
        # Another build of the same version is no difference, so each end keeps its own.
        same = [name for name, _ in (side.conda or {}).items() & (other.conda or {}).items()]
        has_own_builds = any(side.conda_builds.get(name) != other.conda_builds.get(name) for name in same)
        return State.of(
            base={BASE.name: end if has_own_builds else None},
            python={PYTHON.name: python},
            # A setting that only one side states is no difference.
            machine=(other.machine or {}) | (side.machine or {}),
            **{kind: getattr(self.find_side(end, kind), kind) for kind in ("pip", "conda", "env")},
        )

    def list_holders(self, key: Key, version: str) -> list[Side]:
        """Return the sides that have this version of a package."""
        return [side for side in self.sides.values() if (getattr(side, key.kind) or {}).get(key.name) == version]

    def _find_holder(self, name: str, version: str) -> Side | None:
        """Return a side that has this version of a pip package. One that names its source comes first."""
        usable = [side for side in self.list_holders(Key("pip", name), version) if name not in side.unavailable]
        return max(usable, key=lambda side: name in side.urls or name in side.indexes, default=None)

    def find_pin(self, name: str, version: str) -> Installable:
        """Return where to install one version of a pip package from."""
        side = self._find_holder(name, version)
        if side and name in side.urls:
            return self._local.get(side.urls[name], f"{name} @ {side.urls[name]}")
        index = side.indexes.get(name) if side else self.find_index(name)
        return PrivatePin(f"{name}=={version}", index) if index else f"{name}=={version}"

    def _list_conda_specs(self, state: State) -> Iterator[tuple[str, ...]]:
        conda = dict(sorted(state.select("conda").items()))
        builds: dict[str, str] = {}
        for side in (*self.sides.values(), self.sides["bad" if state.get(BASE) == "bad" else "good"]):
            own = side.conda or {}
            builds |= {name: build for name, build in side.conda_builds.items() if own.get(name) == conda.get(name)}
        yield tuple(f"{name} =={version} {builds.get(name, '*')}" for name, version in conda.items())
        yield tuple(f"{name} =={version} *" for name, version in conda.items())
        between = [name for name, version in conda.items() if self.is_between(Key("conda", name), version)]
        if between:
            # A release in between may need versions of its libraries that neither side has.
            free = {key.name for key in self.differing if key.kind == "conda" and key.name not in between}
            yield tuple(name if name in free else f"{name} =={conda[name]} *" for name in conda)
