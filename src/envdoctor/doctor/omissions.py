"""Leave out of the ends what cannot be installed or applied, or count a failed install as the side's failure."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from itertools import product

from msgspec.structs import replace

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import FailedInstall
from envdoctor.engines.common import Resolvers
from envdoctor.errors import BuildFailed, SetupError, Unavailable, Uninstallable
from envdoctor.evidence.model import Classification
from envdoctor.evidence.signatures import make_signature
from envdoctor.matrix.recipe import EnvironmentSpec
from envdoctor.outcome import Outcome
from envdoctor.packages.conda.installer import host_target
from envdoctor.search.causes.model import Conclusion, Problem
from envdoctor.search.oracle import Oracle, Run
from envdoctor.state import ENDS, OTHER, PYTHON, Difference, End, Key, State
from envdoctor.supervisor.installed import PipRecord
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.text import join_limited
from envdoctor.util.versions import minor_version

# The release is there, and does not fit. One that an index lacks may only be out of this machine's reach.
_DOES_NOT_FIT = re.compile(r"does not build|has no (?:usable )?wheels|(?:depends on|requires) Python", re.IGNORECASE)
_MAX_RELEASES = 12
PipRecords = dict[str, PipRecord]


class Omissions:
    """The packages that had to be taken out of the ends, so that those can be installed."""

    def __init__(self, mixer: Mixer, notes: list[str]) -> None:
        self._mixer, self.notes = mixer, notes
        self._whole = dict(mixer.ends)
        self._left_out: dict[tuple[End, Key], SetupError] = {}

    @property
    def has_left_out(self) -> bool:
        """Whether an end lacks something that its side has."""
        return bool(self._left_out)

    def leave_out(self, end: End, key: Key, error: SetupError) -> None:
        """Give an end the other's version of a package. If that is the same one, take it from both."""
        other = self._mixer.ends[OTHER[end]].get(key)
        self._mixer.replace_value(key, other if other != self._mixer.ends[end][key] else None)
        self._left_out.setdefault((end, key), error)

    def finish(self) -> list[FailedInstall]:
        """Return the bad side's own failed installs. If it `must_install`, put them back. Write a note on the rest."""
        bad, whole = self._mixer.sides["bad"], self._whole["bad"]
        python = minor_version(self._mixer.read_python(whole))
        found = [
            FailedInstall(key, whole[key], python, _make_run(key.name, whole[key], python, error))
            for (end, key), error in self._left_out.items()
            if end == "bad" and ("good", key) not in self._left_out and _DOES_NOT_FIT.search(error.summary)
            # What only a freeze has may be for another platform. A lock says which platforms need a package.
            if key in self._whole["good"] or bad.is_projects_lock
        ]
        for failed in found if bad.must_install else ():
            del self._left_out["bad", failed.key]
            for end in ENDS:
                self._mixer.replace_value(failed.key, self._whole[end].get(failed.key), (end,))
        names = defaultdict(list)
        for (end, key), error in self._left_out.items():
            substitute = self._mixer.ends[end].get(key)
            instead = f"{substitute} is used instead" if substitute else "it is left out"
            names[instead, error.summary].append(f"{key.name} {self._whole[end].get(key, '')}".strip())
        for (instead, reason), group in names.items():
            self.notes.append(f"{join_limited(group, 10)} cannot be installed, so {instead}: {reason}")
        return found


def _make_run(name: str, version: str, python: str, error: SetupError) -> Run:
    """Return a failure whose summary ends with the installer's own error."""
    _, is_built, reason = error.summary.partition("does not build: ")
    summary = f"{name} {version} has no wheel for Python {python} on this platform, and does not build: {reason}"
    if not is_built:
        summary = f"{name} {version} cannot be installed on Python {python}: {error.summary}"
    return Run(Classification(Outcome.BUILD_FAILED, summary, make_signature("install", name)), error.log or summary)


def keep_python(
    conclusion: Conclusion, problem: Problem, installs: Sequence[FailedInstall], oracle: Oracle
) -> Conclusion:
    """Return the conclusion with other releases as the way to undo a Python on which some cannot be installed."""
    for cause in conclusion.causes:
        if cause.keys == [PYTHON] and any(each.is_in(cause.state) for each in installs) and conclusion.undone:
            state = conclusion.undone.edit({key: problem.bad.get(key) for key in cause.undo})
            if fitted := _find_later_releases(state, problem, installs, oracle):
                kept = replace(cause, instead=state.list_edits(fitted))
                return replace(conclusion, causes=[kept if each is cause else each for each in conclusion.causes])
    return conclusion


def _find_later_releases(
    state: State, problem: Problem, installs: Sequence[FailedInstall], oracle: Oracle
) -> State | None:
    """Move each failed package to its next release that can be installed. Return the state if it then passes."""
    failed = [each for each in installs if each.is_in(state)]
    for each in failed:
        alone = state.edit({other.key: None for other in failed if other.is_in(state)})
        later, _ = problem.list_releases(Difference(*each.key, each.version, None)) or ([], [])
        # A trial builds no release that neither side has, so one that runs has a wheel.
        usable = (version for version in later[:_MAX_RELEASES] if oracle.measure(alone.edit({each.key: version})).ran)
        state = state.edit({each.key: next(usable, each.version)})
    return state if failed and oracle.measure(state).passed else None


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
