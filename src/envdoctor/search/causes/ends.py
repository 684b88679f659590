"""Confirm that the good side passes and the bad side fails, before any search."""

import shlex

from envdoctor.evidence.model import Classification
from envdoctor.search.causes.model import Conclusion, Problem
from envdoctor.search.chance import describe_few_runs
from envdoctor.search.oracle import Oracle, Run
from envdoctor.state import End, State
from envdoctor.util.text import join_limited

_MAX_DESELECTED = 20


def compare_ends(oracle: Oracle, good: State, bad: State) -> Conclusion | None:
    """Return the conclusion, unless the good state passes and the bad one fails."""
    oracle.sample({good: 1, bad: 1})
    for end, state in (("good", good), ("bad", bad)):
        run = oracle.measure(state)
        if not (run.ran and run.classification.outcome.measured):
            return Conclusion("inconclusive", f"The {end} side could not be run: {run.classification.summary}")
    if oracle.get_rate(good).flaky:
        return Conclusion("inconclusive", f"The good side fails too, {oracle.get_rate(good).describe()}.")
    good_run, bad_run = oracle.measure(good), oracle.measure(bad)
    good_error, bad_error = good_run.classification.summary, bad_run.classification.summary
    if good_run.passed and bad_run.passed:
        few_runs = oracle.look_for_failure(bad) if good != bad else None
        return Conclusion("same", "The command passes on both sides.", notes=list_doubts(few_runs))
    if bad_run.passed:
        reason = f"The command fails on the good side and passes on the bad side. Swap --good and --bad.\n{good_error}"
        return Conclusion("unreproducible", reason, notes=list_doubts(oracle.confirm(good, [bad])))
    if good_run.passed:
        return None
    errors = bad_error if good_error == bad_error else f"good: {good_error}\nbad: {bad_error}"
    return Conclusion("same", f"The command fails on both sides.\n{errors}", notes=_compare_tests(good_run, bad_run))


def _compare_tests(good: Run, bad: Run) -> list[str]:
    """Say how to search for the tests that fail only on the bad side."""
    both = [name for name, _ in good.failed_tests or ()]
    more = [name for name, _ in bad.failed_tests or () if name not in both]
    if not (both and more):
        return []
    # A file is enough where many of its tests fail.
    names = both if len(both) <= _MAX_DESELECTED else dict.fromkeys(name.partition("::")[0] for name in both)
    options = shlex.join(f"--deselect={name}" if "::" in name else f"--ignore={name}" for name in names)
    return [f"Some tests fail only on the bad side: {join_limited(more, 3)}. To find out why, give pytest: {options}"]


def check_ends(oracle: Oracle, problem: Problem) -> Conclusion | None:
    """Return the conclusion, unless the good side passes and the bad side fails, each as its real environment does."""
    good, bad, real = problem.good, problem.bad, problem.real
    conclusion = compare_ends(oracle, real.get("good", good), real.get("bad", bad))
    if conclusion:
        return conclusion
    conclusion = compare_ends(oracle, good, bad)
    if conclusion and conclusion.verdict == "inconclusive":
        return conclusion
    if conclusion:
        end: End = "bad" if oracle.measure(good).passed else "good"
        return _describe_mismatch(end, oracle.measure(real[end]), oracle.measure(good if end == "good" else bad))
    if not good.list_edits(bad):
        oracle.confirm(bad, [good])
        return Conclusion("inconclusive", "The sides behave differently, but no difference that can be tried is known.")
    # A second run shows a message that changes from run to run.
    oracle.sample({bad: 2 if "bad" in real else 1})
    real_run, run = oracle.measure(real.get("bad", bad)), oracle.measure(bad)
    if not _is_like_real(run.classification, real_run.classification, oracle):
        return _describe_mismatch("bad", real_run, run)
    return None


def list_doubts(few_runs: int | None) -> list[str]:
    """Return a sentence if an answer rests on too few runs."""
    return [f"This {describe_few_runs(few_runs)}. --repeat runs more."] if few_runs else []


def _is_like_real(rebuilt: Classification, real: Classification, oracle: Oracle) -> bool:
    """Compare two failures. Another build of Python has other symbols, so crashes need only the same signal."""
    same_signal = real.signal is not None and real.signal == rebuilt.signal
    return same_signal or real.summary == rebuilt.summary or oracle.is_same_failure(real, rebuilt)


def _describe_mismatch(end: End, real: Run, rebuilt: Run) -> Conclusion:
    lines = [f"The {end} side behaves differently when it is rebuilt, so no trial would prove anything."]
    for name, run in (("real", real), ("rebuilt", rebuilt)):
        lines.append(f"{name}: {run.classification.summary or 'passes'}")
    return Conclusion("unreproducible", "\n".join(lines), doubts_rebuild=True)
