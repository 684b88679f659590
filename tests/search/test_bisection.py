import random

import pytest
from msgspec.structs import replace

from envdoctor.outcome import Outcome
from envdoctor.results.model import Attempt
from envdoctor.runner.bisect import list_days
from envdoctor.search.bisection import bisect_values
from tests.analysis.grids import cell

BEHAVIOURS = {".": "pass", "A": "crash:a", "B": "crash:b", "?": "uninstallable", "!": "unavailable"}


def bisected(picture):
    """One character a value; the values are their indexes."""
    asked = []

    def measure(value, repeat):
        if repeat is None:
            asked.append(value)
        result = cell({"v": value}, BEHAVIOURS[picture[int(value)]])
        return replace(result, attempts=[Attempt(result.outcome, signature=result.signature)] * (repeat or 1))

    found = bisect_values([str(index) for index in range(len(picture))], measure)
    assert len(set(asked)) == len(asked) == found.runs
    return found, asked


@pytest.mark.parametrize(("first", "last"), [".A", "A.", "AB"])
def test_any_boundary_among_25_values_takes_7_runs_with_the_ends_first(first, last):
    for boundary in range(1, 25):
        found, asked = bisected(first * boundary + last * (25 - boundary))
        assert (found.before, found.after, found.between) == (str(boundary - 1), str(boundary), [])
        assert asked[:2] == ["0", "24"]
        assert found.runs <= 7


@pytest.mark.parametrize(
    ("picture", "before", "after", "skipped"),
    [
        ("..?!AA", "1", "4", ["2", "3"]),
        ("...?..AA", "5", "6", ["3"]),
        (".???.???A", "4", "8", ["5", "6", "7"]),
        ("..BBAA", "1", "4", ["2", "3"]),
        ("...B..AA", "5", "6", ["3"]),
        ("AA..BB", "1", "2", []),
        ("??.A!", "2", "3", ["0", "1", "4"]),
        ("..A..", "4", None, []),
        ("?.?", "1", None, ["0", "2"]),
        ("??", None, None, ["0", "1"]),
        (".", "0", None, []),
        ("", None, None, []),
    ],
)
def test_it_skips_inconclusive_values_and_follows_one_signature(picture, before, after, skipped):
    found, _ = bisected(picture)
    assert (found.before, found.after, found.skipped) == (before, after, skipped)


def test_a_long_inconclusive_range_is_only_sampled():
    found, _ = bisected("?" * 300 + "." * 200 + "?" * 300 + "A" * 200)
    assert (found.before, found.after, len(found.between)) == ("499", "800", 300)
    assert found.runs < 80


def bisect_by_chance(seed, old, new):
    """Bisect 25 values that fail at one rate below 9, and at another from there on."""
    chance = random.Random(seed)

    def attempt(value):
        return Attempt(Outcome.FAIL if chance.random() < (new if int(value) >= 9 else old) else Outcome.PASS)

    def measure(value, repeat):
        attempts = [attempt(value) for _ in range(repeat or 1)]
        if not repeat and attempts[0].outcome.failure:
            attempts.append(attempt(value))
        outcomes = {attempt.outcome for attempt in attempts}
        return cell({"v": value}, Outcome.FAIL in outcomes, flaky=len(outcomes) > 1, attempts=attempts)

    return bisect_values([str(index) for index in range(25)], measure)


@pytest.mark.parametrize("rate", [0.05, 0.3, 0.5, 0.7])
def test_chance_rarely_gets_a_boundary(rate):
    assert sum(bool(bisect_by_chance(seed, rate, rate).after) for seed in range(100)) <= 2


@pytest.mark.parametrize("rate", [0.3, 0.5, 0.7])
def test_the_boundary_of_a_flaky_failure_is_found(rate):
    found = [bisect_by_chance(seed, 0, rate) for seed in range(100)]
    assert sum(each.after != "9" and not each.too_flaky for each in found) <= 2
    assert sum(each.after == "9" for each in found) >= (90 if rate >= 0.5 else 80)


def test_a_rare_failure_is_too_flaky_or_was_never_seen():
    found = [bisect_by_chance(seed, 0, 0.03) for seed in range(20)]
    assert any(each.too_flaky for each in found)
    assert all(each.too_flaky or each.attempts == 32 for each in found)


def test_days_between_two_moments():
    assert list_days("2024-02-28", "2024-03-01") == ["2024-02-28", "2024-02-29", "2024-03-01"]
    noon, next_noon = "2024-02-28T12:00:00Z", "2024-02-29T12:00:00Z"
    assert list_days(noon, next_noon) == [noon, "2024-02-28", next_noon]
