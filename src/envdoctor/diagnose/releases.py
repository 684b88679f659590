"""Find the release in which a cause appeared."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from envdoctor.analysis.boundary import find_boundary
from envdoctor.diagnose.answer import Change
from envdoctor.diagnose.model import Difference, Mix
from envdoctor.diagnose.observations import Answer, Observations
from envdoctor.evidence.model import Classification
from envdoctor.util.package_syntax import version_order
from envdoctor.util.versions import sort_key


class Span(Struct, frozen=True):
    """Releases to try in a mix. It passes with the first of them, and fails with the last."""

    mix: Mix
    versions: list[str]


def has_releases(difference: Difference) -> bool:
    """Return whether a difference is between two versions."""
    if difference.kind not in ("python", "pip", "conda", "apt"):
        return False
    order = version_order(difference.kind)
    return all(value and sort_key(value, order) is not None for value in (difference.good, difference.bad))


def find_own_span(
    difference: Difference, span: Span, without: Mix, failure: Classification, observations: Observations
) -> Span | None:
    """Return releases that bring the failure on one Python, for a package whose two versions share no Python.

    The span's mix has the bad Python, and `without` has the good one.
    """
    versions = span.versions
    weights = _weigh_releases(versions)
    last = len(versions) - 1

    def ask(mix: Mix, index: int) -> Answer:
        return observations.ask(Mix("good", mix.values | {difference.key: versions[index]}), failure)

    # The releases that the good Python can install come first, and those of the bad Python come last.
    _, high = find_boundary(
        0, last, lambda index: ask(without, index) in (Answer.PASSES, Answer.OTHER_FAILURE), weights
    )
    if ask(without, high) is Answer.SAME_FAILURE:
        return Span(without, versions[: high + 1])
    low, _ = find_boundary(0, last, lambda index: ask(span.mix, index) in (Answer.PASSES, Answer.UNKNOWN), weights)
    if ask(span.mix, low) is Answer.PASSES:
        return Span(span.mix, versions[low:])
    return None


def bisect_releases(difference: Difference, span: Span, failure: Classification, observations: Observations) -> Change:
    """Bisect one change of a cause. The span's mix has its other changes."""
    versions = span.versions
    weights = _weigh_releases(versions, is_python=difference.kind == "python")
    answers = {0: Answer.PASSES, len(weights): Answer.SAME_FAILURE}

    def ask(index: int) -> Answer:
        mix = Mix("good", span.mix.values | {difference.key: versions[index]})
        answers[index] = observations.ask(mix, failure)
        return answers[index]

    def passes(index: int) -> bool | None:
        answer = ask(index)
        return None if answer is Answer.UNKNOWN else answer is Answer.PASSES

    def lacks_failure(index: int) -> bool | None:
        answer = ask(index)
        return None if answer is Answer.UNKNOWN else answer is not Answer.SAME_FAILURE

    low, high = find_boundary(0, len(weights), passes, weights)
    if answers[high] is Answer.OTHER_FAILURE:
        # That release has another bug, or words this one differently. If a later one passes, it was another bug.
        end = min(index for index, answer in answers.items() if answer is Answer.SAME_FAILURE)
        before, after = find_boundary(high, end, lacks_failure, weights)
        last_pass = max(index for index, answer in answers.items() if answer is Answer.PASSES and index <= before)
        if last_pass > low:
            low, high = find_boundary(last_pass, after, passes, weights)
    return Change(difference, versions[low], versions[high], versions[low + 1 : high])


def _weigh_releases(versions: Sequence[str], *, is_python: bool = False) -> list[float]:
    """Return how likely each step between neighbouring releases is to break something. A major release is likeliest."""
    weights = []
    for first, second in pairwise(versions):
        one, other = sort_key(first, "version"), sort_key(second, "version")
        if one is None or other is None:
            weights.append(1.0)
        elif one.major != other.major:
            weights.append(40.0)
        elif is_python and one.minor != other.minor:
            weights.append(200.0)
        elif one.minor != other.minor:
            weights.append(5.0)
        else:
            weights.append(1.0)
    return weights
