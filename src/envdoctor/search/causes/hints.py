"""Guess which differences are likely causes. A guess only orders the search."""

import re
from collections.abc import Iterable

from envdoctor.search.causes.model import Problem
from envdoctor.search.oracle import Oracle, Run
from envdoctor.state import Difference, Key, list_differences
from envdoctor.util.versions import sort_key

_LOG_CHARACTERS = 20_000
_WORD = re.compile(r"[a-z0-9_]+")
# How much likelier a difference is than one without any hint.
_IN_MESSAGE, _IN_LOG, _USED, _PYTHON, _NOT_USED, _VAGUE = 200.0, 30.0, 3.0, 40.0, 0.1, 0.01
_MISSING_DEPENDENCY = re.compile(
    r"ImportError|ModuleNotFoundError|DistributionNotFound|PackageNotFoundError|VersionConflict|undefined symbol"
    r"|binary incompatibility|error while loading shared libraries"
)


def weigh_differences(problem: Problem, failure: Run, oracle: Oracle) -> dict[Key, float]:
    """Return a weight for each difference between the ends."""
    used = problem.find_used([path for end in (problem.good, problem.bad) for path in oracle.runs[end][0].opened])
    message, log = read_message(failure), read_log(failure)
    kinds_with_use = {key.kind for key in used}
    weights = {}
    for difference in list_differences(problem.good, problem.bad):
        key = difference.key
        names = problem.list_names([key])
        if key in problem.vague:
            weight = _VAGUE
        elif key.kind == "python":
            weight = _PYTHON if _is_major_step(difference) else _USED
        elif message.mentions(names):
            weight = _IN_MESSAGE
        elif log.mentions(names):
            weight = _IN_LOG
        elif key in used:
            weight = _USED
        else:
            weight = _NOT_USED if key.kind in kinds_with_use else 1.0
        if key.kind != "python" and _is_major_step(difference):
            weight *= 3
        # A copy that hides a package is loaded whatever that package's version is.
        weights[key] = weight * 4 if key.kind == "install" else weight
    return weights


def lacks_dependency(failure: Run) -> bool:
    """Return whether a failure is of the kind that a dependency at the wrong version gives."""
    return bool(_MISSING_DEPENDENCY.search(failure.classification.summary))


def read_message(failure: Run) -> "_Text":
    """Return a failure's message."""
    return _Text(failure.classification.summary)


def read_log(failure: Run) -> "_Text":
    """Return a failure's message, stack and output."""
    details = failure.classification
    return _Text("\n".join([details.summary, *details.frames, *details.python_frames, failure.log[-_LOG_CHARACTERS:]]))


def _is_major_step(difference: Difference) -> bool:
    """Return whether a version change is allowed to break things: 1.4 to 2.0, 0.4 to 0.5, or Python 3.11 to 3.12."""
    good, bad = sort_key(difference.good or "", "version"), sort_key(difference.bad or "", "version")
    if good is None or bad is None:
        return False
    if difference.kind == "python" or good.major == 0:
        return bool(good.release[:2] != bad.release[:2])
    # Calendar versions, such as 2024.2, change their first number every year.
    return bool(good.major != bad.major and good.major < 20)


class _Text:
    """A text in which names are looked up as whole words."""

    def __init__(self, text: str) -> None:
        self._text = text.lower().replace("-", "_")
        self._words = set(_WORD.findall(self._text))

    def mentions(self, names: Iterable[str]) -> bool:
        return any(map(self._has, names))

    def _has(self, name: str) -> bool:
        name = name.lower().replace("-", "_")
        if _WORD.fullmatch(name):
            return name in self._words
        return name in self._text or (name.startswith("/") and "." in name and name.rpartition("/")[2] in self._text)
