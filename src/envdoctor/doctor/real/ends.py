"""Describe both sides as states, from the packages and files that the real ones have on their disks."""

import os
import sys
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side
from envdoctor.doctor.real.contents import Contents, Installed, read_contents
from envdoctor.doctor.real.environment import Environment, describe_variables
from envdoctor.doctor.real.files import FileComparison, Thing, make_loose_thing
from envdoctor.doctor.real.sides import Container, RealSides
from envdoctor.search.causes.model import Link
from envdoctor.state import BASE, ENDS, OTHER, PYTHON, End, Key, State
from envdoctor.util.fs import content_hash
from envdoctor.util.versions import is_same_version

# As the value of an `install`: the package as an index has it, whatever is on the disk.
PUBLISHED = "as published"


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


def describe_packages(side: Side, other: Side, contents: Contents, *, is_other_real: bool) -> Side:
    """Return a real side with the packages that are on its disk, as far as the other side can show them too."""
    if side.source == "lock":
        return side
    versions: dict[str, dict[str, str]] = {"pip": {}, "conda": {}}
    for (kind, name), installed in contents.packages.items():
        is_project = installed.record and installed.record["editable"]
        listed = getattr(side, kind) or {}
        if is_other_real or name in listed or (name in (getattr(other, kind) or {}) and not is_project):
            # A listing may spell the same version in another way.
            is_as_listed = name in listed and not is_other_real and name not in contents.shadows
            versions[kind][name] = listed[name] if is_as_listed else installed.package.version
    return replace(side, pip=versions["pip"], conda=versions["conda"] or None)


class PackageComparison:
    """A package's version is one difference. How it is installed is another, of the kind `install`."""

    def __init__(self, contents: Mapping[End, Contents], ends: Mapping[End, State], *, is_lock: bool) -> None:
        """`is_lock` means that the bad end has a lock's versions, whatever its environment has."""
        self._is_lock = is_lock
        self._contents = contents
        self._versions = ends
        # For each end, by name: a phrase on what sets its copy apart from a plain one.
        self.labels: dict[End, dict[str, str]] = {end: {} for end in ENDS}
        if is_lock:  # two locks say nothing on how a package is installed
            return
        for key in {key for end in contents for key in contents[end].packages if key in ends[end]}:
            self._label_copies(key)
        for name in {name for end in contents for name in contents[end].shadows}:
            shadows = {end: contents[end].shadows[name] for end in contents if name in contents[end].shadows}
            if len({(each.root, each.folder) for each in shadows.values()}) == len(shadows):
                for end, each in shadows.items():
                    self.labels[end][name] = f"{each.package.version} in {each.folder} hides {each.hides}"

    def find_shadow(self, name: str, state: State, own: Contents) -> Installed | None:
        """Return the copy that hides a package in a state. `own` is what the environment of its trial has."""
        label = state.get(Key("install", name))
        if not any(name in labels for labels in self.labels.values()):
            return own.shadows.get(name)
        holders = [end for end in self._contents if label and self.labels[end].get(name) == label]
        return self._contents[holders[0]].shadows.get(name) if holders else None

    def list_copies(self, key: Key, state: State) -> list[Installed]:
        """Return the real copies that are as a state has a package."""
        labels = {end: self._get_own_label(end, key.name) for end in self._contents}
        holders = [end for end in self._contents if self._versions[end].get(key) == state[key]]
        if self._is_lock:
            own = self._contents["bad"].packages.get(key)
            holders = ["bad"] if own and is_same_version(own.package.version, state[key]) else []
        holders = [end for end in holders if key in self._contents[end].packages]
        label = state.get(Key("install", key.name))
        if label == PUBLISHED:
            return []
        wanted = label if any(labels[end] == label for end in holders) else None
        return [self._contents[end].packages[key] for end in holders if labels[end] == wanted]

    def list_damaged(self) -> Iterator[tuple[End, Key]]:
        """Yield the packages for which it is a difference that their files are not as published."""
        for end, contents in self._contents.items():
            for key, installed in contents.packages.items():
                if installed.damaged and self._get_own_label(end, key.name):
                    yield end, key

    def list_links(self, differing: Mapping[Key, object]) -> Iterator[Link]:
        """Yield what ties a package's damage to its version, and to the package that wrote over its files."""
        for end, key in self.list_damaged():
            install, contents = Key("install", key.name), self._contents[end]
            if key in differing:
                yield Link(end, install, key)
            rivals = {each.key for path in contents.packages[key].damaged for each in contents.owners.get(path, ())}
            for rival in rivals - {key}:
                for each in filter(differing.__contains__, (rival, Key("install", rival.name))):
                    yield from (Link(end, each, install), Link(end, install, each))

    def _get_own_label(self, end: End, name: str) -> str | None:
        return None if name in self._contents[end].shadows else self.labels[end].get(name)

    def _label_copies(self, key: Key) -> None:
        copies = {end: found.packages[key] for end, found in self._contents.items() if key in found.packages}
        labels = {end: self._contents[end].describe_damage(copy) for end, copy in copies.items()}
        if len(copies) == 2 and is_same_version(*(each.package.version for each in copies.values())):
            good, bad = copies["good"], copies["bad"]
            # Each Python needs its own build.
            is_other_build = good.build != bad.build and good.build and bad.build and good.pythons == bad.pythons
            if not is_other_build and _hash_damage(good) == _hash_damage(bad):
                return
            if labels["good"] == labels["bad"]:
                labels = {end: _describe_build(copies[end], labels[end]) for end in ENDS}
            elif is_other_build:
                labels = {end: labels[end] or _describe_build(copies[end], "") for end in ENDS}
        for end, label in labels.items():
            if label:
                self.labels[end][key.name] = label


def _hash_damage(installed: Installed) -> str:
    return content_hash({os.path.relpath(path, installed.folder): how for path, how in installed.damaged.items()})


def _describe_build(installed: Installed, damage: str) -> str:
    if damage:
        return f"{damage} ({_hash_damage(installed)[:8]})"
    if installed.record and installed.record["editable"]:
        return f"the project in {installed.record['source']}, build {installed.build}"
    return f"build {installed.build}"
