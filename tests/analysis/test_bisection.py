import random

import pytest

from envdoctor.analysis.bisection import bisect_values, days_between
from tests.analysis.grids import cell

BEHAVIOURS = {".": "pass", "A": "crash:a", "B": "crash:b", "?": "uninstallable", "!": "unavailable"}


def bisected(picture):
    """One character a value; the values are their indexes."""
    asked = []

    def measure(value, repeat):
        asked.append(value)
        return cell({"v": value}, BEHAVIOURS[picture[int(value)]])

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


def test_a_flaky_failure_makes_passes_run_again():
    for seed in range(20):
        chance = random.Random(seed)

        def measure(value, repeat, chance=chance):
            fails = value == "24" or (int(value) >= 9 and any(chance.random() < 0.5 for _ in range(repeat or 1)))
            return cell({"v": value}, fails, flaky=fails)

        assert bisect_values([str(index) for index in range(25)], measure).after == "9"


def test_a_pass_measured_before_the_first_flaky_failure_runs_again():
    def measure(value, repeat):
        lucky = value == "4" and repeat is None
        return cell({"v": value}, int(value) >= 3 and not lucky, flaky=value == "6")

    assert bisect_values(list("012345678"), measure).after == "3"


def test_days_between_two_moments():
    assert days_between("2024-02-28", "2024-03-01") == ["2024-02-28", "2024-02-29", "2024-03-01"]
    noon, next_noon = "2024-02-28T12:00:00Z", "2024-02-29T12:00:00Z"
    assert days_between(noon, next_noon) == [noon, "2024-02-28", next_noon]
