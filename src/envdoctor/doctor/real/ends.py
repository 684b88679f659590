"""Describe both sides as states, from what the real ones have on their disks."""

import os
import sys
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.real.comparison import PackageComparison, describe_packages
from envdoctor.doctor.real.contents import Contents, read_contents
from envdoctor.doctor.real.environment import Environment
from envdoctor.doctor.real.files import FileComparison, Thing, make_loose_thing
from envdoctor.doctor.real.machines import Container
from envdoctor.doctor.real.sides import RealSides
from envdoctor.doctor.real.variables import describe_variables
from envdoctor.search.causes.model import ENDS, OTHER, End, Link
from envdoctor.state import BASE, PYTHON, Key


class Ends:
    """`mixer.ends` has the two states. `things` has each differing file, and where each side's copy is."""

    def __init__(self, real: RealSides, opened: Mapping[End, list[str]]) -> None:
        """`opened` has the files that the first run of each side opened, if both are real."""
        self._real, self._environments = real, real.environments
        self.things: dict[Key, tuple[Thing, Mapping[End, str | None]]] = {}
        self.links: list[Link] = []
        # The package that installed each of the files that were copied out of an image.
        self.owners: dict[str, str | None] = {}
        self._real_paths: dict[str, str] = {}
        files = FileComparison(self._environments, opened) if len(self._environments) == 2 else None
        self._copy_out(files)
        with_conda = _shares_conda(real)
        self.has_packages = all(each.python or each.is_conda for each in self._environments.values())
        self.contents = {
            end: read_contents(each, with_conda=with_conda) if self.has_packages else Contents()
            for end, each in self._environments.items()
        }
        is_lock = real.sides["bad"].source == "lock"
        self.mixer = self._make_mixer()
        self.packages = PackageComparison(self.contents, dict(self.mixer.ends), is_lock=is_lock)
        self._add_bases()
        for end in ENDS:
            for name, label in self.packages.labels[end].items():
                self.mixer.replace_value(Key("install", name), label, (end,))
        if files:
            self._add_things(files)
        for thing in self._list_hiding_files() if not (files or is_lock) and "bad" in self.contents else ():
            self.things[thing.key] = thing, {"good": None, "bad": f"{self._environments['bad'].root}{thing.key.name}"}
            self.mixer.replace_value(thing.key, "it hides a module", ("bad",))

    def _copy_out(self, files: FileComparison | None) -> None:
        for end, machine in self._real.machines.items():
            if isinstance(machine, Container):
                packed = machine.copy_out(self._environments[end], files.list_image_paths(end) if files else [])
                self.owners = {path: file.owner for path, file in packed.items()}
                self._real_paths = {path: file.real_path for path, file in packed.items()}

    def _make_mixer(self) -> Mixer:
        real, sides = self._real, dict(self._real.sides)
        variables = describe_variables(sides, self._environments, real.shell)
        for end, contents in self.contents.items():
            other = real.sides[OTHER[end]]
            sides[end] = describe_packages(sides[end], other, contents, is_other_real=other.is_real)
        good, bad = (replace(sides[end], env=variables[end]) for end in ENDS)
        mixer = Mixer(good, bad, real.recipe, {})
        # The user's files belong to the user, so another would not only be another user.
        mixer.replace_value(Key("machine", "user"), None)
        return mixer

    def _add_bases(self) -> None:
        """Make each state say which environment it starts from. Where the Pythons differ, those say it."""
        mixer = self.mixer
        mixer.replace_value(BASE, None)
        if len(self._environments) < 2:
            return
        good, bad = (self._environments[end] for end in ENDS)
        is_one_machine = not (good.root or bad.root)
        if not (good.python and bad.python) or (not is_one_machine and good.minor == bad.minor):
            mixer.replace_value(PYTHON, bad.python or good.python)
        elif good.python == bad.python and _name_build(good) != _name_build(bad):
            for end, each in self._environments.items():
                mixer.replace_value(PYTHON, f"{each.python} ({_name_build(each)})", (end,))
        if not is_one_machine or mixer.ends["good"].get(PYTHON) == mixer.ends["bad"].get(PYTHON):
            for end in ENDS:
                mixer.replace_value(BASE, end, (end,))

    def _add_things(self, files: FileComparison) -> None:
        things = files.list_things(self.contents)
        self.links += files.list_links(things)
        for thing in things:
            self.things[thing.key] = thing, {end: files.find_source(thing, end) for end in ENDS}
            for end in ENDS:
                value, place = files.describe(thing, end), str(thing.places[end])
                real = self._real_paths.get(place, place) if self._environments[end].root else os.path.realpath(place)
                self.mixer.replace_value(thing.key, value and f"{real} ({value})", (end,))

    def _list_hiding_files(self) -> Iterator[Thing]:
        """Yield the modules that a listing cannot show, and that are found before a package's or Python's own."""
        contents, environment = self.contents["bad"], self._environments["bad"]
        modules = {module for each in contents.packages.values() for module in each.modules} | sys.stdlib_module_names
        for name, path in contents.loose.items():
            if name.partition(".")[0] in modules and path != f"{environment.site}/{name}":
                yield make_loose_thing(name, {"good": None, "bad": path}, environment, path)


def _shares_conda(real: RealSides) -> bool:
    """Return whether conda packages can be moved between the sides. Many are built for one series of Python."""
    good, bad = (real.sides[end] for end in ENDS)
    has_image = any(side.image for side in (good, bad))
    fits = good.has_series_of(bad) or bad.source == "lock"
    return bool((good.conda or good.source == "search") and bad.conda) and fits and not has_image


def _name_build(environment: Environment) -> str:
    return "conda" if environment.is_conda else os.path.realpath(str(environment.interpreter))
