from math import comb

import pytest

from envdoctor.outcome import Outcome
from envdoctor.search.chance import MAX_ATTEMPTS, RISK, FailureRate


def test_outages_are_not_counted():
    assert FailureRate.of([Outcome.CRASH, Outcome.ERROR, Outcome.PASS, Outcome.UNINSTALLABLE]) == FailureRate(1, 2)


def test_one_pass_is_enough_against_a_steady_failure():
    assert FailureRate(2, 2).passes_needed() == 1


@pytest.mark.parametrize(("failures", "attempts", "comparisons"), [(6, 10, 1), (30, 100, 12), (9, 10, 5)])
def test_passes_needed_is_the_first_count_that_fishers_test_accepts(failures, attempts, comparisons):
    def chance(passes):
        return comparisons * comb(attempts, failures) / comb(attempts + passes, failures)

    needed = FailureRate(failures, attempts).passes_needed(comparisons)
    assert chance(needed) <= RISK < chance(needed - 1)


@pytest.mark.parametrize("rate", [FailureRate(1, 2), FailureRate(5, 100)])
def test_a_rare_or_barely_sampled_failure_is_over_the_budget(rate):
    assert rate.passes_needed() > MAX_ATTEMPTS


@pytest.mark.parametrize(("failures", "percent"), [(1, 1), (42, 4), (312, 30), (999, 99)])
def test_describe(failures, percent):
    assert FailureRate(failures, 1000).describe() == f"about {percent}% of the time"
