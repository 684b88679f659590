"""Find the release in which a cause appeared."""

from msgspec import Struct

from envdoctor.diagnose.answer import Change
from envdoctor.diagnose.boundary import find_boundary, weigh_releases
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
    weights = weigh_releases(versions)

    def ask(mix: Mix, index: int) -> Answer:
        return observations.ask(Mix("good", mix.values | {difference.key: versions[index]}), failure)

    # The releases that the good Python can install come first, and those of the bad Python come last.
    _, high = find_boundary(weights, lambda index: ask(without, index) in (Answer.SAME_FAILURE, Answer.UNKNOWN))
    if ask(without, high) is Answer.SAME_FAILURE:
        return Span(without, versions[: high + 1])
    low, _ = find_boundary(weights, lambda index: ask(span.mix, index) not in (Answer.PASSES, Answer.UNKNOWN))
    if ask(span.mix, low) is Answer.PASSES:
        return Span(span.mix, versions[low:])
    return None


def bisect_releases(difference: Difference, span: Span, failure: Classification, observations: Observations) -> Change:
    """Bisect one change of a cause. The span's mix has its other changes."""
    versions = span.versions
    weights = weigh_releases(versions, is_python=difference.kind == "python")
    answers = {0: Answer.PASSES, len(weights): Answer.SAME_FAILURE}

    def ask(index: int) -> Answer:
        mix = Mix("good", span.mix.values | {difference.key: versions[index]})
        answers[index] = observations.ask(mix, failure)
        return answers[index]

    def fails(index: int) -> bool | None:
        answer = ask(index)
        return None if answer is Answer.UNKNOWN else answer is not Answer.PASSES

    low, high = find_boundary(weights, fails)
    if answers[high] is Answer.OTHER_FAILURE:
        # That release has another bug, or words this one differently. If a later one passes, it was another bug.
        end = min(index for index, answer in answers.items() if answer is Answer.SAME_FAILURE)

        def fails_alike(offset: int) -> bool | None:
            answer = ask(high + offset)
            return None if answer is Answer.UNKNOWN else answer is Answer.SAME_FAILURE

        before, after = find_boundary(weights[high:end], fails_alike)
        passing = [index for index, answer in answers.items() if answer is Answer.PASSES and index <= high + before]
        if max(passing) > low:
            start, stop = max(passing), high + after
            before, after = find_boundary(weights[start:stop], lambda offset: fails(start + offset))
            low, high = start + before, start + after
    return Change(difference, versions[low], versions[high], versions[low + 1 : high])
