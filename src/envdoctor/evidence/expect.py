"""Compare a cell's result with the matrix's `expect` entry."""

from envdoctor.evidence.model import Classification
from envdoctor.matrix.model import Expectation
from envdoctor.outcome import Outcome
from envdoctor.util.regex import find_first
from envdoctor.util.text import strip_control_codes


def is_expected(classification: Classification, output: str, expectation: Expectation | None) -> bool:
    """Return whether a result is what the matrix expects. A cell that was not measured always counts as expected.

    Raises RegexTimeoutError if the `output` pattern is too slow.
    """
    outcome = classification.outcome
    if not outcome.measured:
        return True
    if expectation is None:
        return outcome is Outcome.PASS
    if not expectation.outcomes:
        return True
    if outcome not in expectation.outcomes:
        return False
    # Among several outcomes, details describe those that can have them: `[pass, crash]` with a signal allows a pass.
    if outcome is Outcome.PASS and len(set(expectation.outcomes)) > 1:
        return True
    crash_details_apply = outcome is Outcome.CRASH or Outcome.CRASH not in expectation.outcomes
    if crash_details_apply and not _matches_crash(classification, expectation):
        return False
    if expectation.output is None:
        return True
    return any(find_first(expectation.output, text) is not None for text in (output, strip_control_codes(output)))


def _matches_crash(classification: Classification, expectation: Expectation) -> bool:
    """Return whether the result has the expected signal and frame, if any are given."""
    if expectation.signal and expectation.signal != classification.signal:
        return False
    frames = (*classification.frames, *classification.python_frames)
    return not expectation.frame or any(expectation.frame in frame for frame in frames)
