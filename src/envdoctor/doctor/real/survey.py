"""Get the packages of both ends, and find which differences must move together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from itertools import product

from envdoctor.doctor.failed_installs import Omissions
from envdoctor.doctor.real.contents import Installed
from envdoctor.doctor.real.states import States
from envdoctor.doctor.real.variables import list_vague
from envdoctor.doctor.releases import list_needs
from envdoctor.errors import SetupError
from envdoctor.search.causes.model import ENDS, OTHER, End, Link, Problem
from envdoctor.state import BASE, PYTHON, Key, State


class Survey:
    """What cannot be had is taken out of the ends, with a sentence in `notes`."""

    def __init__(
        self, states: States, can_try: Callable[[State], bool], omissions: Omissions, notes: list[str]
    ) -> None:
        self._states, self._ends, self._mixer = states, states.ends, states.mixer
        self._can_try = can_try
        self._omissions = omissions
        self._notes = notes

    def describe_problem(self, executor: Executor) -> Problem:
        """Return what there is to search."""
        mixer = self._mixer
        self._leave_out_unprovable_damage()
        copies = {end: self._collect_packages(end, executor) for end in ENDS}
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
            self._states.releases.list_between,
            aliases,
            find_used=self._find_used,
            vague=list_vague(mixer.ends),
            can_try=self._can_try if len(self._states.bases) == 2 else None,
            starts_from_bad=any(base.environment.root for base in self._states.bases.values()),
        )

    def _leave_out_unprovable_damage(self) -> None:
        """A damaged package can be told from its version only if a whole copy of that version can be had."""
        for end, key in list(self._ends.packages.list_damaged()):
            install = Key("install", key.name)
            if key in self._mixer.ends[OTHER[end]] and OTHER[end] in self._states.bases and self._has_same_version(key):
                continue
            try:
                self._states.downloads.fetch(key, self._mixer.ends[end][key], self._states.bases[end].environment)
            except SetupError as error:
                label = self._ends.packages.labels[end].pop(key.name)
                self._mixer.replace_value(install, None, (end,))
                self._notes.append(
                    f"{key.name} in {self._mixer.sides[end].label} is not as it was installed ({label}). "
                    f"A whole copy could not be tried: {error.summary}"
                )

    def _has_same_version(self, key: Key) -> bool:
        return self._mixer.ends["good"].get(key) == self._mixer.ends["bad"].get(key)

    def _collect_packages(self, end: End, executor: Executor) -> dict[Key, Installed]:
        """Return the packages of an end. One that cannot be had is left out, or replaced by the other side's."""
        state = self._mixer.ends[end]
        base = self._states.find_base(state)
        keys = [key for key in state if key.kind in ("pip", "conda")]
        futures = {key: executor.submit(self._states.planner.find_copy, key, state, base) for key in keys}
        copies = {}
        for key, future in futures.items():
            try:
                copies[key] = future.result()
            except SetupError as error:
                self._omissions.leave_out(end, key, error)
        return copies

    def _list_links(self, copies: Mapping[End, dict[Key, Installed]], executor: Executor) -> Iterator[Link]:
        """Yield the links that the metadata gives, and those to a Python for which a package cannot be had."""
        states = self._mixer.ends
        differing = states["good"].list_edits(states["bad"])
        for end, kind in product(ENDS, ("pip", "conda")):
            own, other = (
                {key.name: each.package for key, each in copies[side].items() if key.kind == kind}
                for side in (end, OTHER[end])
            )
            for names in list_needs(kind, own, other, self._mixer.read_python(states[end])):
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
