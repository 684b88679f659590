"""Get the packages of both ends, and find which differences must move together."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial

from envdoctor.doctor.omissions import Omissions
from envdoctor.doctor.real.contents import Installed
from envdoctor.doctor.real.ends import Ends
from envdoctor.doctor.real.environment import list_vague
from envdoctor.doctor.real.states import States
from envdoctor.errors import SetupError
from envdoctor.search.causes.model import ENDS, OTHER, End, Link, Problem
from envdoctor.state import BASE, PYTHON, Key, State


def describe_problem(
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
