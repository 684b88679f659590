"""Install the two ends, and leave out of them what cannot be rebuilt."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from itertools import product

from envdoctor.doctor.failed_installs import Omissions
from envdoctor.doctor.mixer import Mixer
from envdoctor.engines.build import Resolvers
from envdoctor.errors import BuildFailed, SetupError, Unavailable, Uninstallable
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.packages.conda.installer import host_target
from envdoctor.search.causes.model import ENDS, OTHER, End
from envdoctor.state import PYTHON, Key, State
from envdoctor.supervisor.installed import PipRecord
from envdoctor.util.package_names import canonical_name
from envdoctor.util.text import join_limited
from envdoctor.util.versions import minor_version

PipRecords = dict[str, PipRecord]


def choose_pythons(mixer: Mixer, versions: Iterable[str], resolvers: Resolvers, notes: list[str]) -> None:
    """Replace a patch release that conda-forge does not have by the newest of its series."""
    if PYTHON not in mixer.ends["good"]:
        python = mixer.read_python(mixer.ends["good"])
        notes.append(f"No side names its Python, so {python} is used. Set --good-python to change that.")
    for version in set(versions):
        if version.count(".") > 1:
            try:
                resolvers.solve_conda(EnvironmentSpec(python=version), host_target())
            except Uninstallable:
                series = mixer.substitutes[version] = minor_version(version)
                notes.append(f"conda-forge has no Python {version}, so the newest {series} is used.")


def leave_out_unavailable(mixer: Mixer, notes: list[str]) -> None:
    """Drop the packages that cannot be had from their own source. Use the other side's, where that can be had."""
    names = defaultdict(list)
    for end, kind in product(ENDS, ("pip", "conda")):
        side, other = mixer.find_side(end, kind), mixer.find_side(OTHER[end], kind)
        for name in sorted(side.unavailable.keys() & mixer.ends[end].select(kind).keys()):
            key = Key(kind, name)
            value = None if name in other.unavailable else mixer.ends[OTHER[end]].get(key)
            mixer.replace_value(key, value, (end,) if value or name not in other.unavailable else ENDS)
            names["the other side's is used" if value else "it is left out", side.unavailable[name]].append(name)
    for (instead, reason), group in names.items():
        notes.append(f"{join_limited(group, 10)} cannot be installed, so {instead}: {reason}.")


def install_ends(
    mixer: Mixer, install: Callable[[State], PipRecords], executor: Executor, omissions: Omissions
) -> dict[End, PipRecords]:
    """Return the packages of each end. Drop one that cannot be installed, or use the other side's version of it."""
    installed: dict[State, PipRecords] = {}
    while pending := {state: end for end, state in reversed(mixer.ends.items()) if state not in installed}:
        futures = {state: executor.submit(install, state) for state in reversed(pending)}
        errors = {state: future.exception() for state, future in futures.items()}
        for state, error in errors.items():
            if not isinstance(error, Uninstallable | BuildFailed):
                installed[state] = futures[state].result()
        for state, error in errors.items():
            if isinstance(error, Uninstallable | BuildFailed):
                end, key = pending[state], find_named(error, state)
                if key is None:
                    raise type(error)(f"The {end} side cannot be rebuilt: {error.summary}", error.log)
                omissions.leave_out(end, key, error)
                break  # the other end's error may be about the same package
    return {end: installed[state] for end, state in mixer.ends.items()}


def leave_out_settings(mixer: Mixer, apply: Callable[[State, dict[str, str]], object], notes: list[str]) -> None:
    """Drop the machine settings that this engine cannot apply."""

    def find_error(end: End, settings: dict[str, str]) -> str | None:
        try:
            apply(mixer.ends[end], settings)
        except Unavailable as error:
            return error.summary
        return None

    for end in ENDS:
        settings = mixer.ends[end].select("machine")
        for name, value in settings.items() if settings and find_error(end, settings) else ():
            if error := find_error(end, {name: value}):
                mixer.replace_value(Key("machine", name), None)
                notes.append(f"The setting {name}={value} cannot be applied here: {error}")


def find_named(error: SetupError, keys: Iterable[Key]) -> Key | None:
    """Return the package that an error is about: the first that it names with a version, or else the first at all.

    Only the error counts. The rest of the log also names what was installed.
    """
    by_name = {canonical_name(key.name): key for key in keys if key.kind in ("pip", "conda")}
    words = (*re.findall(r"([\w.-]+) ?(?:==|@)", error.summary), *re.findall(r"\w[\w.-]*", error.summary))
    return next(filter(None, (by_name.get(canonical_name(word)) for word in words)), None)
