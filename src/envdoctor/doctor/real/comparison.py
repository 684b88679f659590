"""Compare the packages of two sides, of which at least one is real, and find the files of any version."""

import os
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from envdoctor.doctor.model import Side
from envdoctor.doctor.real.contents import Contents, Installed
from envdoctor.search.causes.model import ENDS, End, Link
from envdoctor.state import Key, State
from envdoctor.util.fs import content_hash
from envdoctor.util.versions import is_same_version

# As the value of an `install`: the package as an index has it, whatever is on the disk.
PUBLISHED = "as published"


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
