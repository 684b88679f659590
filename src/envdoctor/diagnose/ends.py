"""Confirm that the good side passes and the bad side fails, before any search."""

from collections.abc import Mapping

from envdoctor.diagnose.answer import Conclusion
from envdoctor.diagnose.model import End, Mix, TrialResult
from envdoctor.diagnose.observations import Observations
from envdoctor.evidence.model import Classification

GOOD, BAD = Mix("good"), Mix("bad")
# A bad side that passes may be flaky. It is run this many times, unless that takes long.
_MAX_TRIES_TO_FAIL, _SECONDS_TO_FAIL = 12, 30


def check_ends(
    observations: Observations, real: Mapping[End, TrialResult], *, has_differences: bool
) -> Conclusion | None:
    """Return the conclusion, unless the good side passes and the bad side fails, each as its `real` run did."""
    observations.sample([(GOOD, 1), (BAD, 1)])
    good, bad = observations.measure(GOOD), observations.measure(BAD)
    if not (_was_measured(good) and _was_measured(bad)):
        return compare_ends(good, bad)
    if good.passed and has_differences and bad.passed:
        observations.sample([(BAD, count_tries_to_fail(bad))])
    if observations.get(GOOD).rate.flaky:
        rate = observations.get(GOOD).rate
        return Conclusion("inconclusive", f"The good side fails too, {rate.describe()}.")
    if "good" in real and not good.passed:
        return _describe_mismatch("good", real["good"], good)
    if "bad" in real and bad.passed:
        return _describe_mismatch("bad", real["bad"], bad)
    conclusion = compare_ends(good, bad)
    if conclusion:
        return conclusion
    if not has_differences:
        observations.sample([(GOOD, _MAX_TRIES_TO_FAIL // 2), (BAD, _MAX_TRIES_TO_FAIL // 2)])
        return Conclusion("inconclusive", "The sides behave differently, but no difference that can be tried is known.")
    # This shows a flaky repro, and a message that changes from run to run.
    observations.sample([(BAD, 2)])
    if "bad" in real and not _is_like_real(bad.classification, real["bad"].classification, observations):
        return _describe_mismatch("bad", real["bad"], bad)
    return None


def compare_ends(good: TrialResult, bad: TrialResult) -> Conclusion | None:
    """Return the conclusion from a run of each end, or None if the good one passes and the bad one fails."""
    for end, result in (("good", good), ("bad", bad)):
        if not _was_measured(result):
            return Conclusion("inconclusive", f"The {end} side could not be run: {result.classification.summary}")
    good_error, bad_error = good.classification.summary, bad.classification.summary
    if bad.passed:
        if good.passed:
            return Conclusion("same", "The command passes on both sides.")
        reason = f"The command fails on the good side and passes on the bad side. Swap --good and --bad.\n{good_error}"
        return Conclusion("unreproducible", reason)
    if good.passed:
        return None
    if good_error == bad_error:
        return Conclusion("same", f"The command fails on both sides.\n{bad_error}")
    return Conclusion("same", f"The command fails on both sides.\ngood: {good_error}\nbad: {bad_error}")


def count_tries_to_fail(passed: TrialResult) -> int:
    """Return how many runs a bad side gets to show that it fails only sometimes."""
    return max(2, min(_MAX_TRIES_TO_FAIL, int(_SECONDS_TO_FAIL / max(passed.seconds, 0.001))))


def _is_like_real(rebuilt: Classification, real: Classification, observations: Observations) -> bool:
    """Compare two failures. Another build of Python has other symbols, so crashes need only the same signal."""
    same_signal = real.signal is not None and real.signal == rebuilt.signal
    return same_signal or real.summary == rebuilt.summary or observations.is_same_failure(real, rebuilt)


def _was_measured(result: TrialResult) -> bool:
    return result.ran and result.classification.outcome.measured


def _describe_mismatch(end: End, real: TrialResult, rebuilt: TrialResult) -> Conclusion:
    lines = [f"The {end} side behaves differently when it is rebuilt, so no trial would prove anything."]
    for name, result in (("real", real), ("rebuilt", rebuilt)):
        lines.append(f"{name}: {result.classification.summary or 'passes'}")
    return Conclusion("unreproducible", "\n".join(lines))
