"""Find the release in which a cause appeared."""

from envdoctor.diagnose.answer import Cause, Change
from envdoctor.diagnose.boundary import find_boundary, weigh_releases
from envdoctor.diagnose.model import Difference, Mix
from envdoctor.diagnose.observations import Answer, Observations
from envdoctor.util.package_syntax import version_order
from envdoctor.util.versions import sort_key


def has_releases(difference: Difference) -> bool:
    """Return whether a difference is between two versions."""
    if difference.kind not in ("python", "pip", "conda", "apt"):
        return False
    order = version_order(difference.kind)
    return all(value and sort_key(value, order) is not None for value in (difference.good, difference.bad))


def bisect_releases(cause: Cause, difference: Difference, between: list[str], observations: Observations) -> Change:
    """Bisect one change of a cause, with its other changes applied. `between` starts at the good version."""
    versions = [str(difference.good), *between, str(difference.bad)]
    weights = weigh_releases(versions, is_python=difference.kind == "python")
    answers = {0: Answer.PASSES, len(weights): Answer.SAME_FAILURE}

    def ask(index: int) -> Answer:
        mix = Mix("good", cause.mix.values | {difference.key: versions[index]})
        answers[index] = observations.ask(mix, cause.failure)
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
