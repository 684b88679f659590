import pytest

from envdoctor.evidence.expect import is_expected
from envdoctor.evidence.model import Classification
from envdoctor.matrix.model import Expectation
from envdoctor.outcome import Outcome

PASS, FAIL, CRASH, UNINSTALLABLE, UNAVAILABLE = map(Outcome, ["pass", "fail", "crash", "uninstallable", "unavailable"])
SEGFAULT = Classification(CRASH, signal="SIGSEGV", frames=["Net::Transpose"])


@pytest.mark.parametrize(
    ("classification", "expectation", "met"),
    [
        (Classification(PASS), None, True),
        (SEGFAULT, None, False),
        (Classification(UNINSTALLABLE), None, False),
        (Classification(UNAVAILABLE), Expectation((CRASH,)), True),
        (Classification(PASS), Expectation((CRASH,)), False),
        (SEGFAULT, Expectation(), True),
        (SEGFAULT, Expectation((CRASH,), signal="SIGSEGV", frame="Transpose", output="^second$"), True),
        (SEGFAULT, Expectation((CRASH,), signal="SIGABRT"), False),
        (SEGFAULT, Expectation((CRASH,), frame="Backward"), False),
        (SEGFAULT, Expectation((CRASH,), output="third"), False),
        (Classification(PASS), Expectation((PASS, CRASH), signal="SIGSEGV", output="third"), True),
        (Classification(FAIL), Expectation((FAIL, CRASH), signal="SIGSEGV"), True),
        (Classification(FAIL, python_frames=["parse (a.py:1)"]), Expectation((FAIL,), frame="parse"), True),
        (Classification(FAIL), Expectation((FAIL,), frame="parse"), False),
    ],
)
def test_expectations(classification, expectation, met):
    assert is_expected(classification, "first\nsecond\n", expectation) is met


def test_expected_output_is_found_through_colours():
    assert is_expected(Classification(FAIL), "no \x1b[31mlamp\x1b[0m\r\n", Expectation((FAIL,), output="^no lamp$"))
