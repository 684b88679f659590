import pytest

from envdoctor.report.views.status import compute_status
from tests.report.samples import cell, days_ago, every_state, matrix


def of_outcomes(outcomes, **fields):
    axes = {"n": [str(number) for number in range(len(outcomes.split()))]}
    return matrix(axes, lambda n: {"outcome": outcomes.split()[int(n)]}, **fields)


@pytest.mark.parametrize(
    ("outcomes", "text", "tone"),
    [
        ("pass", "The one configuration passes", "pass"),
        ("pass pass pass", "All 3 configurations pass", "pass"),
        ("crash crash pass", "2 of 3 configurations crash", "crash"),
        ("timeout pass", "1 of 2 configurations times out", "crash"),
        ("oom oom", "Both configurations run out of memory", "crash"),
        ("crash build-failed pass", "2 of 3 configurations are broken", "crash"),
        (
            "pass pass unavailable error uninstallable",
            "Both tested configurations pass, 1 cannot be installed",
            "crash",
        ),
        ("unavailable error", "Nothing was measured", "unknown"),
        ("uninstallable error", "Nothing ran: 1 configuration cannot be installed", "crash"),
    ],
)
def test_only_passes_and_failures_are_counted(outcomes, text, tone):
    status = compute_status(of_outcomes(outcomes))
    assert (status.text, status.tone) == (text, tone)


def test_warnings_list_what_the_status_leaves_out():
    status = compute_status(every_state())
    assert (status.text, status.unexpected) == ("1 of 5 tested configurations crashes so far", 2)
    assert status.warnings == [
        "Partial run: 1 configuration still to be measured.",
        "The latest run gave no result for 1 configuration, so an earlier one is shown.",
        "Not counted: 1 result from a recipe that has since changed.",
    ]


def test_a_run_that_never_finished_is_partial():
    status = compute_status(of_outcomes("pass pass", finished=None))
    assert (status.text, status.tone) == ("Both configurations pass so far", "unknown")
    assert "interrupted" in status.partial


def test_an_outage_today_does_not_make_old_results_fresh():
    status = compute_status(of_outcomes("unavailable", extra=[cell({"n": "old"}, at=days_ago(9))]))
    assert status.warnings == [
        f"Stale: the oldest result is from {days_ago(9)[:10]}, more than 3 days ago.",
        f"Kept from earlier runs: 1 result, the oldest from {days_ago(9)[:10]}.",
    ]
