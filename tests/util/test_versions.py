import pytest

from envdoctor.util.versions import match_value, sort_values


def test_version_order():
    ordered = ["1.9", "1.10", "v2", "5.0.0-alpha", "5.0.0-alpha-20210401-158", "5.0.0-rc1", "5.0.0", "5.0.0-12-gabc"]
    assert sort_values(["nightly", "1." * 100_000 + "!", *reversed(ordered)], "version") == ordered


@pytest.mark.parametrize(
    ("reading", "value"),
    [("7.3.0", "7.3"), ("7.4", "7"), ("70", None), ("7+x", "7"), ("5.0.0-alpha-20210401-158", "5.0.0-alpha")],
)
def test_a_version_matches_the_longest_value_that_it_starts_with(reading, value):
    assert match_value(reading, ["7", "7.3", "5.0.0", "5.0.0-alpha"]) == value
