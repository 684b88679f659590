"""Whether a run did the work of another, and whether it got further."""

import pytest

from envdoctor.doctor.alone.progress import does_same_work, is_further
from envdoctor.evidence.model import Classification
from envdoctor.outcome import Outcome
from envdoctor.search.oracle import Run

STOPPED = "a.py ..F\n!! stopping after 1 failures !!\n1 failed, 2 passed in 0.1s"
NOT_COLLECTED = "Interrupted: 1 error during collection\n=== 1 error in 0.10s ==="


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ("KeyError", "", True),
        ("=== 1 failed, 2 passed, 1 skipped in 1.0s ===", "=== 3 passed, 1 skipped, 2 warnings in 1.0s ===", True),
        ("1 failed, 2 passed in 1.0s", "2 passed, 1 skipped in 1.0s", False),
        ("1 failed, 2 passed in 1.0s", "2 passed, 1 xfailed in 1.0s", False),
        ("1 failed, 2 passed in 1.0s", "2 passed in 1.0s", False),
        ("2 passed, 2 errors in 1.0s", "2 passed, 2 skipped in 1.0s", False),
        ("1 failed in 1.0s", "", False),
        ("ImportError while loading conftest", "4 skipped in 0.1s", False),
        (NOT_COLLECTED, "5 passed, 1 skipped in 0.1s", True),
        (NOT_COLLECTED, "1 skipped in 0.1s", False),
        (STOPPED, "a.py ....s [100%]\n4 passed, 1 skipped in 0.1s", True),
        (STOPPED, "a.py ..s.. [100%]\n4 passed, 1 skipped in 0.1s", False),
        ("Ran 3 tests in 0.1s\n\nFAILED (errors=1)", "Ran 3 tests in 0.1s\n\nOK", True),
        ("Ran 3 tests in 0.1s\n\nFAILED (failures=1)", "Ran 3 tests in 0.1s\n\nOK (skipped=1)", False),
    ],
)
def test_a_pass_must_have_run_the_tests_that_failed(before, after, is_same):
    assert (
        does_same_work(Run(Classification(Outcome.FAIL), before), Run(Classification(Outcome.PASS), after)) == is_same
    )


@pytest.mark.parametrize(("line", "changed", "expected"), [(9, [], True), (3, [], False), (3, ["lib"], True)])
def test_a_failure_on_an_earlier_line_is_no_progress_unless_the_file_has_changed(line, changed, expected):
    before, after = (
        Run(Classification(Outcome.FAIL, python_frames=[f"<module> (lib/a.py:{each})", "<module> (app.py:1)"]))
        for each in (5, line)
    )
    assert is_further(before, after, changed) == expected
