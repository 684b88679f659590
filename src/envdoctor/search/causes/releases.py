"""Find the release in which a cause appeared."""

from collections.abc import Container, Sequence
from functools import partial
from itertools import pairwise

from msgspec import Struct

from envdoctor.evidence.model import Classification
from envdoctor.search.boundary import find_boundary
from envdoctor.search.causes.model import Culprit, Problem
from envdoctor.search.oracle import Answer, Oracle
from envdoctor.state import Difference, Key, State
from envdoctor.util.versions import sort_key, sort_values

# How many of the releases just before the bad one are tried, by kind.
_NEAR_RELEASES = {"pip": 3, "conda": 1}


class ReleaseRange(Struct, frozen=True):
    """Releases to try in a state. It passes with the first of them, and fails with the last."""

    state: State
    versions: list[str]
    yanked: list[str] = []


def list_span(problem: Problem, difference: Difference, state: State) -> ReleaseRange | None:
    """Return all releases from the good version to the bad one, or None if they are not known."""
    has_releases = difference.kind in ("python", "pip", "conda") and difference.good and difference.bad
    found = problem.list_releases(difference) if has_releases else None
    return ReleaseRange(state, [str(difference.good), *found[0], str(difference.bad)], found[1]) if found else None


def find_fitting_release(problem: Problem, key: Key, state: State, oracle: Oracle) -> str | None:
    """Return the first later release of a package with which a state loses its failure, if it then passes."""
    newer, _ = problem.list_releases(Difference(*key, state[key], None)) or ([], [])
    versions, failure = [state[key], *newer], oracle.measure(state).classification

    def is_too_old(index: int) -> bool | None:
        answer = oracle.ask(state.edit({key: versions[index]}), failure)
        return None if answer is Answer.UNKNOWN else answer is Answer.SAME_FAILURE

    _, first = find_boundary(0, len(versions), is_too_old)
    is_fit = first < len(versions) and oracle.measure(state.edit({key: versions[first]})).passed
    return versions[first] if is_fit else None


def find_own_span(
    difference: Difference, span: ReleaseRange, without: State, failure: Classification, oracle: Oracle
) -> ReleaseRange | None:
    """Return releases that bring the failure on one Python, for a package whose two versions share no Python.

    The span's state has the bad Python, and `without` has the good one.
    """
    versions = span.versions
    weights = weigh_releases(versions)
    last = len(versions) - 1

    def ask(state: State, index: int) -> Answer:
        return oracle.ask(state.edit({difference.key: versions[index]}), failure)

    # The releases that the good Python can install come first, and those of the bad Python come last.
    ran_without_it = (Answer.PASSES, Answer.OTHER_FAILURE)
    _, high = find_boundary(0, last, lambda index: ask(without, index) in ran_without_it, weights)
    if ask(without, high) is Answer.SAME_FAILURE:
        return ReleaseRange(without, versions[: high + 1], span.yanked)
    low, _ = find_boundary(0, last, lambda index: ask(span.state, index) in (Answer.PASSES, Answer.UNKNOWN), weights)
    if ask(span.state, low) is Answer.PASSES:
        return ReleaseRange(span.state, versions[low:], span.yanked)
    return None


def bisect_releases(difference: Difference, span: ReleaseRange, failure: Classification, oracle: Oracle) -> Culprit:
    """Bisect one change of a cause. The span's state has its other changes."""
    versions, last = span.versions, len(span.versions) - 1
    weights = weigh_releases(versions, is_python=difference.kind == "python")
    answers = {0: Answer.PASSES, last: Answer.SAME_FAILURE}

    def get_state(index: int) -> State:
        return span.state.edit({difference.key: versions[index]})

    def is_among(wanted: Container[Answer], index: int) -> bool | None:
        answers[index] = oracle.ask(get_state(index), failure)
        return None if answers[index] is Answer.UNKNOWN else answers[index] in wanted

    def bisect() -> tuple[int, int, tuple[str, str] | None]:
        low = max(index for index, answer in answers.items() if answer is Answer.PASSES)
        end = min(index for index, answer in answers.items() if answer is Answer.SAME_FAILURE and index > low)
        low, high = find_boundary(low, end, partial(is_among, [Answer.PASSES]), weights)
        if answers[high] is Answer.SAME_FAILURE:
            return low, high, None
        # That release has another bug, or words this one differently. If a later one passes, it was another bug.
        end = min(index for index, answer in answers.items() if answer is Answer.SAME_FAILURE and index > low)
        before, after = find_boundary(high, end, partial(is_among, [Answer.PASSES, Answer.OTHER_FAILURE]), weights)
        if any(answer is Answer.PASSES for index, answer in answers.items() if index > low):
            return bisect()
        return low, high, (versions[before], versions[after])

    low, high, error_changes = bisect()
    # A bug may have been fixed and have come back, and the fix should move as little as it can.
    count = _NEAR_RELEASES.get(difference.kind, 0)
    nearest = [index for index in range(max(last - count, high + 1), last) if index not in answers]
    oracle.sample(dict.fromkeys(map(get_state, nearest), 1))
    if any(is_among([Answer.PASSES], index) for index in reversed(nearest)):
        low, high, error_changes = bisect()
    ordered = sort_values([versions[low], versions[high], *span.yanked], "version")
    start, end = sorted(ordered.index(versions[index]) for index in (low, high))
    yanked = ordered[start + 1 : end]
    return Culprit(difference, versions[low], versions[high], versions[low + 1 : high], yanked, error_changes)


def weigh_releases(versions: Sequence[str], *, is_python: bool = False) -> list[float]:
    """Return how likely each step between neighbouring releases is to break something. A major release is likeliest."""
    weights = []
    for one, other in pairwise(sort_key(version, "version") for version in versions):
        if one is None or other is None or (one.major, one.minor) == (other.major, other.minor):
            weights.append(1.0)
        elif one.major != other.major:
            weights.append(40.0)
        else:
            weights.append(200.0 if is_python else 5.0)
    return weights
