import pytest

from envdoctor.evidence.expect import as_expected
from envdoctor.evidence.observed import Judgement
from envdoctor.matrix.model import Expectation
from envdoctor.outcome import Outcome

PASS, FAIL, CRASH, UNINSTALLABLE, UNAVAILABLE = map(Outcome, ["pass", "fail", "crash", "uninstallable", "unavailable"])
SEGFAULT = Judgement(CRASH, signal="SIGSEGV", frames=["Net::Transpose"])


@pytest.mark.parametrize(
    ("judgement", "expectation", "met"),
    [
        (Judgement(PASS), None, True),
        (SEGFAULT, None, False),
        (Judgement(UNINSTALLABLE), None, False),
        (Judgement(UNAVAILABLE), Expectation((CRASH,)), True),
        (Judgement(PASS), Expectation((CRASH,)), False),
        (SEGFAULT, Expectation(), True),
        (SEGFAULT, Expectation((CRASH,), signal="SIGSEGV", frame="Transpose", output="^second$"), True),
        (SEGFAULT, Expectation((CRASH,), signal="SIGABRT"), False),
        (SEGFAULT, Expectation((CRASH,), frame="Backward"), False),
        (SEGFAULT, Expectation((CRASH,), output="third"), False),
        (Judgement(PASS), Expectation((PASS, CRASH), signal="SIGSEGV", output="third"), True),
        (Judgement(FAIL), Expectation((FAIL, CRASH), signal="SIGSEGV"), True),
        (Judgement(FAIL, python_frames=["parse (a.py:1)"]), Expectation((FAIL,), frame="parse"), True),
        (Judgement(FAIL), Expectation((FAIL,), frame="parse"), False),
    ],
)
def test_expectations(judgement, expectation, met):
    assert as_expected(judgement, "first\nsecond\n", expectation) is met
