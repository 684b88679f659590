"""Turn a mix of two sides into the contents and the recipe of a trial."""

from collections.abc import Iterator, Mapping
from copy import deepcopy

from msgspec.structs import replace

from envdoctor.diagnose.model import ENDS, OTHER, PYTHON, Difference, End, Key, Kind, Mix, Side, list_differences
from envdoctor.diagnose.python.environments import Contents, Pin, PrivatePin
from envdoctor.matrix.recipe import DEFAULT_PYTHON, LocalPackage, Recipe

# The solver chooses these to fit the Python.
_PARTS_OF_PYTHON = ("python_abi", "cpython", "python-gil")
_SETTING_OF_VARIABLE = {"LANG": "locale", "LC_ALL": "locale", "TZ": "timezone"}


class Mixer:
    """Holds the two sides as they can be rebuilt. What only one side describes is given to both."""

    def __init__(self, good: Side, bad: Side, recipe: Recipe, local: Mapping[str, LocalPackage]) -> None:
        """`local` has a copy of each wheel or project that a side's `urls` name by its path."""
        self._recipe = recipe
        self._local = local
        self.sides: dict[End, Side] = {"good": _fill_in(good, bad), "bad": _fill_in(bad, good)}
        # The Python to install for a version that conda-forge does not have.
        self.substitutes: dict[str, str] = {}
        self.built_from_source: set[str] = set()
        for name in _PARTS_OF_PYTHON:
            self.replace_value(Key("conda", name), None)
        for variable, setting in _SETTING_OF_VARIABLE.items():
            if any(variable in (side.env or {}) for side in (good, bad)):
                self.replace_value(Key("machine", setting), None)
        self._differences = {difference.key for difference in self.list_differences()}

    def list_differences(self) -> list[Difference]:
        """Return the differences that a trial can apply."""
        return list_differences(self.sides["good"], self.sides["bad"])

    def read(self, mix: Mix, kind: Kind) -> dict[str, str]:
        """Return a mix's values of one kind."""
        values = dict(getattr(self.sides[mix.start], kind))
        for key, value in mix.values.items():
            if key.kind == kind and value is None:
                values.pop(key.name, None)
            elif key.kind == kind:
                values[key.name] = value
        return values

    def read_python(self, mix: Mix) -> str:
        """Return the version of Python to install."""
        version = mix.values.get(PYTHON) or self.sides[mix.start].python or DEFAULT_PYTHON
        return self.substitutes.get(version, version)

    def replace_value(self, key: Key, value: str | None, ends: tuple[End, ...] = ENDS) -> None:
        """Change what the sides have, because the real value cannot be rebuilt."""
        for end in ends:
            values = getattr(self.sides[end], key.kind)
            values.pop(key.name, None)
            if value is not None:
                values[key.name] = value

    def take_from_other_side(self, key: Key, end: End) -> None:
        """Give a side the other side's version of a package, with its source, or leave it out if that has none."""
        side, other = self.sides[end], self.sides[OTHER[end]]
        self.replace_value(key, getattr(other, key.kind).get(key.name), (end,))
        for own, others in ((side.urls, other.urls), (side.indexes, other.indexes)):
            own.pop(key.name, None)
            if key.name in others:
                own[key.name] = others[key.name]

    def is_between(self, key: Key, value: str | None) -> bool:
        """Return whether a package's version is that of neither side."""
        return all(getattr(side, key.kind).get(key.name) != value for side in self.sides.values())

    def make_recipe(self, mix: Mix) -> Recipe:
        """Return the recipe with the mix's variables and machine settings."""
        env = self.read(mix, "env")
        unset = [key.name for key in self._differences if key.kind == "env" and key.name not in env]
        return replace(
            self._recipe,
            env=self._recipe.env | env,
            unset_env=(*self._recipe.unset_env, *sorted(unset)),
            machine=self._recipe.machine | self.read(mix, "machine"),
        )

    def list_contents(self, mix: Mix) -> Iterator[Contents]:
        """Yield what to install: the exact contents, and then looser ones in case conda cannot solve those."""
        python = self.read_python(mix)
        pip = self.read(mix, "pip")
        wheels_only = set(pip) - self.built_from_source
        for end, side in self.sides.items():
            if self.read_python(Mix(end)) == python:
                wheels_only -= {name for name, version in (side.pip or {}).items() if pip.get(name) == version}
        pins = {name: self._find_pin(mix.start, name, version) for name, version in pip.items()}
        wheels_only = {
            name for name in wheels_only if isinstance(pins[name], PrivatePin) or pins[name] == f"{name}=={pip[name]}"
        }
        # Without conda packages a trial would be a virtual environment, and that change would be blamed on one of them.
        empty = ("python",) if any(side.conda for side in self.sides.values()) else ()
        for conda in dict.fromkeys(self._list_conda_specs(mix)):
            yield Contents(python, conda or empty, pins, frozenset(wheels_only))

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

    def _find_pin(self, start: End, name: str, version: str) -> Pin:
        holders = (side for side in (self.sides[start], *self.sides.values()) if (side.pip or {}).get(name) == version)
        side = next(holders, None)
        if side and name in side.urls:
            return self._local.get(side.urls[name], f"{name} @ {side.urls[name]}")
        index = side.indexes.get(name) if side else self.find_index(name)
        return PrivatePin(f"{name}=={version}", index) if index else f"{name}=={version}"

    def _list_conda_specs(self, mix: Mix) -> Iterator[tuple[str, ...]]:
        conda = self.read(mix, "conda")
        builds = {}
        for side in (*self.sides.values(), self.sides[mix.start]):
            for name, build in side.conda_builds.items():
                if (side.conda or {}).get(name) == conda.get(name):
                    builds[name] = build
        yield tuple(f"{name} =={version} {builds.get(name, '*')}" for name, version in conda.items())
        yield tuple(f"{name} =={version} *" for name, version in conda.items())
        between = [name for name, version in conda.items() if self.is_between(Key("conda", name), version)]
        if between:
            # A release in between may need versions of its libraries that neither side has.
            fixed = [name for name in conda if name in between or Key("conda", name) not in self._differences]
            yield tuple(f"{name} =={conda[name]} *" if name in fixed else name for name in conda)


def _fill_in(side: Side, other: Side) -> Side:
    """Return a copy of a side with every kind that a trial can set, and without those that it cannot."""
    side, other = deepcopy(side), deepcopy(other)
    python = side.python or other.python
    if python and other.python and other.python.startswith(f"{python}."):
        python = other.python
    if side.conda is None:
        side = replace(side, conda=other.conda or {}, conda_builds=other.conda_builds)
        side.unavailable.update((name, why) for name, why in other.unavailable.items() if name in (other.conda or {}))
    if side.pip is None:
        side = replace(side, pip=other.pip or {}, urls=other.urls, indexes=other.indexes)
        side.unavailable.update((name, why) for name, why in other.unavailable.items() if name in (other.pip or {}))
    return replace(
        side,
        python=python,
        env=(other.env or {}) if side.env is None else side.env,
        # A setting that only one side states is no difference.
        machine=(other.machine or {}) | (side.machine or {}),
        apt=None,
    )
