"""Each count agrees with the others, and what differs is never the part that is left out."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envdoctor.evidence.model import StepResult
from envdoctor.report.views.measurements import build_measurement_views
from envdoctor.report.views.suites import build_suite_table
from envdoctor.report.views.wording import shorten_apart
from tests.report import scenes


def read_table_counts(nights):
    return re.findall(r'class="count quiet">([^<]*)', (nights.site / "m/index.html").read_text())


def add_up(counts):
    pairs = re.findall(r"(\d+) of (\d+) failing", " ".join(counts))
    return [sum(map(int, column)) for column in zip(*pairs, strict=True)]


def test_an_included_value_leaves_nothing_untested(nights):
    done = scenes.run_with_include(nights)
    assert "(13 configurations)" in done.out and "untested" not in " ".join(nights.everywhere(done))
    assert "13 of 25 configurations" in done.out and add_up(read_table_counts(nights)) == [13, 25]


@pytest.mark.parametrize(
    ("cells", "untested"),
    [
        ("include: [{a: 1, b: 1}, {a: 2, b: 2}, {a: 2, b: 3}]", 0),
        ("axes: {a: [1, 2], b: [1, 2]}\ninclude: [{a: 2, b: 9}]", 1),
        ("axes: {a: [1, 2], b: [1, 9]}\ninclude: [{a: 2, b: 3}, {a: 2, b: 4}]", 1),
    ],
)
def test_untested_counts_only_cells_that_the_matrix_has(nights, cells, untested):
    nights.run(
        cells + "\nrun: '{{ a }}{{ b }}'",
        lambda cell, _: "503" if cell == "29" else {"1": "pass", "2": "fail"}[cell[0]],
    )
    assert [finding.untested for finding in nights.console.results().findings] == [untested]
    assert "not measured" not in nights.text()


@pytest.mark.parametrize("more", ["", "expect: [{when: {c: 3, d: z}, outcome: uninstallable}]"])
def test_the_tables_add_up_to_the_verdict(nights, more):
    done = scenes.run_with_uninstallable(nights, more)
    counts = read_table_counts(nights)
    assert "36 of 99 tested" in done.out and add_up(counts) == [36, 99]
    assert sum(map(int, re.findall(r"(\d+) cannot be installed", " ".join(counts)))) == 9


def test_a_sample_counts_as_tested_what_the_whole_matrix_would(nights):
    done = nights.run(
        "axes: {n: [1, 2, 3, 4]}\nsetup: echo {{ n }}\nrun: '{{ n }}'",
        {"1": "uninstallable", "2": "fail"},
        "--only",
        "n=1,2,3",
    )
    assert all("2 of 4 tested" in text for text in nights.everywhere(done))


def test_the_measurement_and_the_lines_that_change_come_first(nights):
    done = scenes.run_with_measurements(nights)
    first, *_ = build_measurement_views(nights.console.results())
    assert (first.name, list(first.plot.lines)[:3]) == ("total", ["a 4, b p", "a 4, b q", "a 1, b p"])
    assert [label for _, label in first.plot.x_labels] == [f"…2026010{day}" for day in range(1, 7)]
    assert "pass (total 44; " in done.out and done.out.index("total is") < done.out.index("one is")


def test_a_flat_line_at_another_height_is_drawn_and_long_values_stay_apart(nights):
    def outcome(cell, _):
        return StepResult(0, output=f"v={5 + (cell == 'h')} w={'x' * 40}{cell == 'h'}{'y' * 40}", traced=True)

    axes = "axes: {n: [1, 2], kind: [a, b, c, d, e, f, g, h]}\n"
    done = nights.run(axes + "measure: {v: 'v=(\\S+)', w: 'w=(\\S+)'}\nrun: '{{ kind }}'", outcome)
    assert "kind h" in build_measurement_views(nights.console.results())[0].plot.lines
    assert "(v 6; w …xxTrue" in done.out and "(v 5; w …xxFalse" in done.out


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.sets(st.text("ab1.…", max_size=14), max_size=6))
def test_labels_differ(texts):
    assert len(set(shorten_apart(texts, 5).values())) == len(texts)


def test_the_table_of_tests_has_every_cell_and_every_failing_test(nights):
    scenes.run_suite(nights)
    table = build_suite_table(nights.console.results(), nights.site / "m")
    assert table.first_rows == [
        ("t::test_many[0] and 119 more like it", "·✓✓✓✕✕✓✓✓✓✕✕"),
        ("t::test_other", "·✓✓✓✓✕✓✓✓✓✓✕"),
        ("t::test_fine", "·✓✓✓✓✓✓✓✓✓✓✓"),
    ]
    assert (table.legend["·"], table.failing) == ("not run", 121)
    assert [[label for label, _ in spans] for spans in table.headings.values()] == [
        ["…4.9", "…4.10"],
        ["…20260101", "…20260102", "…20260103"] * 2,
        ["1", "8"] * 6,
    ]


def test_cases_that_fail_in_many_ways_do_not_hide_another_test(nights):
    done = scenes.run_suite(nights, lambda number: f"KeyError: key{number % 20}")
    assert "test_other failed" in done.out and "test_other failed" in nights.everywhere(done)[4]
