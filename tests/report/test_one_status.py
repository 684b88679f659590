"""The page, the index, the badge, the terminal and Markdown give the same status, and green is earned."""

import re

import pytest
from msgspec.structs import replace

from envdoctor.report.views.status import compute_status

GRID = "axes: {a: [1, 2, 3, 4], b: [1, 2, 3], c: [1, 2, 3]}\nexclude: [{a: 4, b: 3}]\nrun: '{{ a }}{{ b }}{{ c }}'\n"
FOUR = "axes: {n: [1, 2, 3, 4]}\nsetup: echo {{ n }}\nrun: '{{ n }}'\n"


def assert_everywhere(nights, done, words, colour):
    assert [text for text in nights.everywhere(done) if words not in text] == []
    assert nights.badge_colour() == colour


def test_a_whole_passing_matrix_is_green(nights):
    assert_everywhere(nights, nights.run(GRID + "include: [{a: 9, b: 9, c: 9}]"), "All 34 configurations pass", "green")


@pytest.mark.parametrize("options", [["--pairwise"], ["--only", "a=1,b=1,c=1"]])
def test_a_sample_says_how_much_was_tested(nights, options):
    done = nights.run(GRID, {}, *options)
    results = nights.console.results()
    words = f"{len(results.cells)} of 33 tested"
    assert_everywhere(nights, done, words, "grey")
    assert compute_status(replace(results, grid_size=None)).text.startswith(words), "as the first release stored it"


def test_an_included_cell_that_never_ran_is_counted(nights):
    done = nights.run(FOUR + "include: [{n: 5}]", {}, "--only", "n=1,2,3,4")
    assert_everywhere(nights, done, "4 of 5 tested", "grey")


@pytest.mark.parametrize(("outcomes", "options"), [({}, ["--only", "n=1"]), (dict.fromkeys("234", "503"), [])])
def test_one_new_result_does_not_make_the_old_ones_fresh(nights, outcomes, options):
    nights.run(FOUR)
    old = nights.console.results().started[:10]
    done = nights.run(FOUR, outcomes, *options, days=120)
    assert_everywhere(nights, done, old, "grey")
    assert all("stale" in text.lower() for text in nights.everywhere(done))
    for page in ("index.html", "m/index.html"):
        assert re.search(f'data-stale-since="{old}[^"]*">', (nights.site / page).read_text())


def test_an_outage_is_grey_until_it_ends(nights):
    nights.run(FOUR)
    assert_everywhere(nights, nights.run(FOUR, lambda *_: "503"), "no result for 4 in the latest run", "grey")
    assert_everywhere(nights, nights.run(FOUR), "All 4 configurations pass", "green")


def test_an_uninstallable_nightly_is_red_for_as_long_as_it_lasts(nights):
    nights.builds("1")
    assert_everywhere(nights, nights.builds("1 2:uninstallable"), "1 regressed", "red")
    assert_everywhere(nights, nights.builds("1 2:uninstallable"), "1 cannot be installed", "red")


def test_expected_failures_are_not_red(nights):
    done = nights.run(FOUR + "expect: [{when: {n: 1}, outcome: crash}]", {"1": "crash"})
    assert_everywhere(nights, done, "all as expected", "amber")


def test_the_index_starts_with_tonights_regression_and_gives_its_fix(nights):
    nights.run(FOUR + "name: z")
    nights.run(FOUR + "name: a", days=0)
    nights.run(FOUR + "name: b\nexpect: [{when: {n: 1}, outcome: crash, fix: Use 2.}]", {"1": "crash"}, days=0)
    nights.run(FOUR + "name: c", {"1": "crash"}, days=0)
    nights.run(FOUR + "name: z", {"4": "crash"})
    index = (nights.site / "index.html").read_text()
    assert re.findall(r'href="(\w)/index.html"', index) == ["z", "c", "b", "a"]
    assert re.findall(r'<li class="card( regressed)?"', index) == [" regressed", "", "", ""]
    assert "Fix: Change n to 3" in index and "Fix: Use 2." in index


def test_the_index_puts_a_recent_break_before_an_old_one_and_an_abandoned_matrix(nights):
    nights.run(FOUR + "name: a", {"1": "fail"})
    nights.run(FOUR + "name: b", days=30)
    nights.run(FOUR + "name: b", {"1": "fail"})
    nights.run(FOUR + "name: z", days=8)
    nights.run(FOUR + "name: z", {"1": "crash"})
    for name, outcome in (("z", "crash"), ("b", "fail")):
        nights.run(FOUR + f"name: {name}", {"1": outcome}, days=0.5)
    assert re.findall(r'href="(\w)/index.html"', (nights.site / "index.html").read_text()) == ["z", "b", "a"]


def test_a_matrix_that_never_got_a_result_has_a_date_and_turns_stale(nights):
    done = nights.run(FOUR, lambda *_: "503")
    assert all("last tried" in text and "Stale" not in done.out for text in nights.everywhere(done)[:2])
    nights.run(FOUR + "name: other", days=10)
    assert re.search(
        r'id="stale" data-stale-since="[^"]*"><strong>Stale: the last run', (nights.site / "m/index.html").read_text()
    )
