"""Deal with a package of a side that cannot be installed: leave it out, or count that as the side's failure."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import FailedInstall
from envdoctor.errors import SetupError
from envdoctor.evidence.model import Classification
from envdoctor.evidence.signatures import make_signature
from envdoctor.outcome import Outcome
from envdoctor.search.causes.model import ENDS, OTHER, Conclusion, End, Problem
from envdoctor.search.oracle import Oracle
from envdoctor.search.runs import Run
from envdoctor.state import PYTHON, Difference, Key, State
from envdoctor.util.text import join_limited
from envdoctor.util.versions import minor_version

# The release is there, and does not fit. One that an index lacks may only be out of this machine's reach.
_DOES_NOT_FIT = re.compile(r"does not build|has no (?:usable )?wheels|(?:depends on|requires) Python", re.IGNORECASE)
_MAX_RELEASES = 12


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
