"""What the page and the feed report, night after night."""

import random
import shutil
from xml.etree import ElementTree

import pytest

from envdoctor.evidence.model import StepResult
from envdoctor.results.model import CulpritChange, ProvedCause
from tests.report.nights import NIGHTLY

ONE = "run: x\n"
THREE = "axes: {n: [1, 2, 3]}\nsetup: echo {{ n }}\nrun: '{{ n }}'\n"
TWO_GROUPS = """
axes:
  lib:
    values:
      release: {discover: {pip: lib, last: 1}}
      nightly: {discover: {pip: lib-nightly, last: 1, prereleases: true}}
run: '{{ lib }}'
"""
TWO_AXES = "axes: {a: {pip: a, discover: {last: 2}}, b: {pip: b, discover: {last: 2}}}\nrun: '{{ a }}{{ b }}'\n"
FLAKY_NIGHTS = ["pass", "fail,pass", "pass", "fail,fail", "pass"]


def newest_good(nights, name="lib"):
    return nights.text().partition(f"Newest {name} with no unexpected failure: ")[2].partition(" measured")[0]


@pytest.mark.parametrize("options", [[], ["--keep", "1"]])
def test_flakiness_is_remembered(nights, options):
    for attempts in FLAKY_NIGHTS:
        nights.run(ONE, {"x": attempts.split(",")}, *options)
        assert nights.feed() == []


def test_flakiness_is_remembered_from_build_to_build(nights):
    for number, attempts in enumerate(FLAKY_NIGHTS):
        nights.builds(f"{number}:{attempts}")
    assert nights.feed() == []


def test_flakiness_is_read_from_the_runs_if_the_summary_is_lost(nights):
    for attempts in FLAKY_NIGHTS:
        nights.run(ONE, {"x": attempts.split(",")})
        (nights.site / "m/history.json").write_text("{")
    assert nights.feed() == []


def test_a_flaky_cell_can_still_regress(nights):
    for attempts in (*FLAKY_NIGHTS, "crash", "pass", "fail", "fail", "fail"):
        nights.run(ONE, {"x": attempts.split(",")})
    assert nights.feed() == ["regressed", "fixed", "regressed"]
    assert "3 runs in a row" in nights.feed("content")[-1]


def test_a_flaky_failure_that_ends_names_the_first_build_of_the_good_streak(nights):
    for builds in ("1:fail", "2:fail,pass", "3:fail", "4", "5", "6"):
        nights.builds(builds)
    [entry] = nights.feed("content")
    assert "Last bad: lib 2.0.dev3 First good: lib 2.0.dev4 It has been flaky" in entry


@pytest.mark.parametrize(
    "later",
    [
        ["22:crash,pass", "23:crash", "24:crash"],
        ["21 22:crash,pass", "21 22 23:crash", "22:crash 23:crash 24:crash", "22:crash,pass 25:crash"],
    ],
    ids=["one build a night", "builds run again"],
)
def test_a_regression_that_begins_as_a_flaky_build(nights, later):
    for builds in ("21", *later, "26"):
        nights.builds(builds)
    assert nights.feed() == ["regressed", "fixed"]
    assert "Last good: lib 2.0.dev21 First bad: lib 2.0.dev22" in nights.feed("content")[0]


def test_the_same_with_an_unpinned_package(nights):
    for number, attempts in ((21, "pass"), (22, ["crash", "pass"]), (23, "crash")):
        nights.run(ONE, {"x": attempts}, floating={"lib": f"2.0.dev{number}"})
    [entry] = nights.feed("content")
    assert "Last good: lib 2.0.dev21 First bad: lib 2.0.dev22" in entry


@pytest.mark.parametrize("late", [1, 2, 3])
@pytest.mark.parametrize("alone", [False, True], ids=["merged with the others", "merged alone"])
def test_a_late_shard_gives_the_news_of_one_run(nights, late, alone):
    nights.builds("1")
    nights.console.wait(days=1)
    for number in (1, 2, 3):
        nights.builds("2:crash 3:crash 4:crash", "--shard", f"{number}/3", days=0, out=f"p{number}")
    nights.console.merge(*(f"p{number}" for number in (1, 2, 3) if number != late))
    ids = nights.feed("id")
    for parts in ([f"p{late}"] if alone else ["p1", "p2", "p3"], ["p1", "p2", "p3"]):
        nights.console.merge(*parts)
        assert nights.console.changes() == [("regressed", "lib=2.0.dev2")]
        assert nights.feed("id") == ids and len(ids) == 1
        assert "Since the run before" in nights.text()
        assert "First bad lib 2.0.dev2" in nights.text() and "First bad lib 2.0.dev3" not in nights.text()


@pytest.mark.parametrize("options", [["--rerun-failed"], ["--only", "n=1"], ["--rerun-failed", "--keep", "1"]])
def test_a_rerun_in_the_morning_keeps_the_regression(nights, options):
    nights.run(THREE)
    nights.run(THREE, {"2": "crash"})
    changes, ids = nights.console.results().changes, nights.feed("id")
    for _ in range(2):
        nights.run(THREE, {"2": "crash"}, *options, days=0.25)
        assert (nights.console.results().changes, nights.feed("id")) == (changes, ids)
        assert "Since the run before Regressed" in nights.text()
    nights.run(THREE, {"2": "crash"}, *options)
    assert nights.console.changes() == []


def test_a_rerun_that_passes_withdraws_its_regression_and_other_regressions_stay(nights):
    nights.run(THREE)
    nights.run(THREE, {"1": "fail", "2": "crash"})
    nights.run(THREE, {"2": "crash"}, "--rerun-failed", days=0.25)
    assert nights.console.changes() == [("regressed", "n=2"), ("flaky", "n=1")]
    assert nights.feed() == ["regressed", "flaky"]


@pytest.mark.parametrize(
    ("builds", "floating", "caveat"),
    [
        (["2:503", "3:crash"], {}, "No result for lib 2.0.dev2."),
        (["3:crash"], {}, "Not measured for this comparison: any lib between 2.0.dev1 and 2.0.dev3."),
        (["2:crash"], {"dep": "2"}, "Other packages changed too, and may be the cause: dep 1 → 2."),
    ],
)
def test_first_bad_says_what_it_does_not_know(nights, builds, floating, caveat):
    nights.builds("1", floating={"dep": "1"})
    for each in builds:
        done = nights.builds(each, floating={"dep": "1"} | floating)
    page, _, _, terminal, markdown = nights.everywhere(done)
    assert all(caveat in text for text in (page, terminal, markdown, *nights.feed("content")))


def test_a_certain_first_bad_has_no_caveat(nights):
    nights.builds("1")
    nights.builds("2:crash")
    assert "First bad: lib 2.0.dev2 Packages:" in nights.feed("content")[0]


def test_a_release_and_a_nightly_that_break_together_are_both_named(nights):
    nights.run(TWO_GROUPS, found={"lib": {"release": ["1.0.0"], "nightly": ["2.0.dev1"]}})
    nights.run(TWO_GROUPS, lambda *_: "crash", found={"lib": {"release": ["1.0.1"], "nightly": ["2.0.dev2"]}})
    assert "Last good lib 1.0.0; lib 2.0.dev1 First bad lib 1.0.1; lib 2.0.dev2" in nights.text()


@pytest.mark.parametrize("broken", ["2:crash 3:crash", "3:crash"])
def test_no_build_is_called_good_after_a_dependency_breaks_all(nights, broken):
    nights.builds("1 2", floating={"dep": "1"})
    for _ in range(3):
        nights.builds(broken, floating={"dep": "2"})
        assert newest_good(nights) == ""


def test_the_newest_good_build_outlives_its_runs(nights):
    for builds in ("1", *(f"{number}:crash" for number in range(2, 8))):
        nights.builds(builds, "--keep", "3")
        assert newest_good(nights) == "2.0.dev1"


def test_an_expected_failure_does_not_count_against_a_build(nights):
    matrix = NIGHTLY.replace("}}}", "}}, gxx: [7, 12]}").replace("{{ lib }}", "{{ gxx }}")
    matrix += "expect: [{when: {gxx: 7}, outcome: fail}]"
    nights.run(matrix, {"7": "fail"}, found={"lib": {"0": ["1", "2"]}})
    assert newest_good(nights) == "2"


def test_a_bad_build_on_one_axis_does_not_count_against_the_other(nights):
    nights.run(TWO_AXES, found={"a": {"0": ["1", "2"]}, "b": {"0": ["1", "2"]}})
    nights.run(TWO_AXES, {"23": "crash", "33": "crash"}, found={"a": {"0": ["2", "3"]}, "b": {"0": ["2", "3"]}})
    assert (newest_good(nights, "a"), newest_good(nights, "b")) == ("3 (except with b 3)", "2")


@pytest.mark.parametrize(
    "later", [["2:crash 3"], ["2:crash", "1", "3"], ["2:crash", "3"]], ids=["between runs", "yanked", "replaced"]
)
def test_a_good_build_after_a_bad_one_is_a_fix(nights, later):
    for builds in ("1", *later):
        nights.builds(builds)
        assert nights.badge_colour() != "green" or "regressed" not in nights.text("index.html")
    assert nights.feed() == ["regressed", "fixed"]
    assert "last change: fixed" in nights.text("index.html") and "regressed" not in nights.text("index.html")


def test_another_engine_is_no_fix(nights):
    nights.run(THREE, {"2": "crash"})
    done = nights.run(THREE, {}, "--only", "n=2", engine="docker 27.1")
    assert nights.console.changes() == [("changed", "n=2")] and "Fixed" not in done.out
    assert "The engine changed from local to docker" in nights.text()
    assert "different engines: docker and local" in nights.text()


def test_swapped_axes_are_no_news(nights):
    matrix = "axes: {{{}}}\nrun: '{{{{ a }}}}{{{{ b }}}}'"
    nights.run(matrix.format("a: [1, 2], b: [1, 2]"))
    nights.run(matrix.format("b: [1, 2], a: [1, 2]"), {"12": "crash"})
    assert nights.console.changes() == [("regressed", "b=2,a=1")]


def test_an_empty_feed_has_a_date_and_each_site_has_its_own_id(nights):
    def read(site, field):
        return ElementTree.parse(nights.console.folder / site / "feed.xml").findtext(f"{{*}}{field}")

    nights.run(ONE, out="other")
    nights.run(ONE)
    first_id = read("site", "id")
    assert read("site", "updated") == nights.console.results().finished
    shutil.move(nights.site, "moved")
    nights.run(ONE, out="moved")
    assert read("moved", "id") == first_id != read("other", "id")


def test_a_cause_that_a_shard_proved_is_shown_after_the_merge_and_a_rerun(nights, monkeypatch):
    cause = ProvedCause([CulpritChange("pip", "dep", "1", "2")])
    monkeypatch.setattr("envdoctor.doctor.regressions._diagnose", lambda *_: [cause])
    nights.builds("1", floating={"dep": "1"})
    shutil.copytree(nights.site, "part")
    nights.builds("2:crash", "--shard", "1/1", "--diagnose", "--keep", "1", floating={"dep": "2"}, out="part")
    nights.console.merge("part")
    done = nights.builds("2:crash", "--rerun-failed", floating={"dep": "2"}, days=0.25)
    page, _, _, terminal, markdown = nights.everywhere(done)
    for text in (page, terminal, markdown, *nights.feed("content")):
        assert "Cause: dep 1 → 2." in text and "First bad" not in text and "may be the cause" not in text
    assert nights.feed("title") == ["m: lib 2.0.dev2 regressed because of dep"]


ONE_BUILD = "axes: {lib: {pip: lib, discover: {last: 1, prereleases: true}}}\nrun: '{{ lib }}'\n"


def test_a_new_build_remembers_that_its_predecessor_was_flaky(nights):
    builds = ("1", "2:fail,pass", "3:fail,fail,pass", "4", "5:fail,fail,pass")
    runs = [nights.builds(each, "--json", matrix=ONE_BUILD).json for each in builds]
    assert [change["kind"] for run in runs for change in run["changes"]] == ["flaky"]


def test_shards_that_start_in_empty_folders_repeat_a_failure_too(nights):
    matrix = "axes: {n: [1, 2]}\nrun: '{{ n }}'\n"
    for night, outcomes in enumerate([{}, {"2": ["fail", "fail", "pass"]}]):
        for shard in (1, 2):
            nights.run(matrix, outcomes, "--shard", f"{shard}/2", days=2 - shard, out=f"{night}-{shard}")
        nights.console("report", "merge", f"{night}-1", f"{night}-2", "--out", "site")
    assert (nights.console.changes(), nights.feed()) == ([("flaky", "n=2")], [])


@pytest.mark.parametrize("earlier_nights", [0, 1])
def test_a_rerun_that_passes_with_nothing_changed_is_no_fix(nights, earlier_nights):
    for outcome in ["pass"] * earlier_nights + ["fail"]:
        nights.run("run: x", {"x": outcome})
    nights.run("run: x", {"x": "pass"}, "--rerun-failed", days=0)
    assert (nights.feed(), "with nothing changed" in nights.text()) == (["flaky"], True)


def test_a_dear_regression_says_how_few_runs_it_rests_on_and_is_doubted_later(nights):
    dear = StepResult(exit=1, seconds=600, traced=True)
    for outcomes in ("pass", dear):
        nights.run("run: x", {"x": outcomes})
    assert "rests on only 2 runs" in nights.text("feed.xml")
    nights.run("run: x", {"x": [dear, "pass"]})
    assert (nights.feed(), "flaky all along" in nights.text()) == (["flaky"], True)


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(100), marks=pytest.mark.slow)])
@pytest.mark.parametrize("rate", [0.3, pytest.param(0.5, marks=pytest.mark.slow), 0.7])
def test_a_month_of_a_flaky_nightly_has_no_regression_and_no_fix(nights, monkeypatch, rate, seeds):
    """In odd series the builds change, and in every other pair the cell starts to fail only on the tenth night."""
    monkeypatch.setattr("envdoctor.report.site.write.write_site", lambda *_, **__: None)
    wrong = 0
    for seed in seeds:
        chance, kinds = random.Random(seed), set()
        for night in range(30):
            now = rate if night >= 10 or seed % 4 < 2 else 0
            found = {"lib": {"0": [f"2.0.dev{night * (seed % 2)}"]}}
            outcomes = {found["lib"]["0"][0]: chance.choices(["fail", "pass"], [now, 1 - now], k=120)}
            done = nights.run(ONE_BUILD, outcomes, "--json", found=found, out=f"site{seed}")
            kinds.update(change["kind"] for change in done.json["changes"])
        wrong += bool(kinds & {"regressed", "fixed"})
    assert wrong <= len(seeds) // 50


def test_a_condition_does_not_reach_back_to_builds_that_have_left_the_grid(nights):
    for builds in ("1", "1 2", "1 2 3:fail", "2 3:fail 4:fail", "3:fail 4:fail 5"):
        done = nights.builds(builds)
    assert all("Fails when lib is 2.0.dev3 or 2.0.dev4" in text for text in (done.out, nights.text()))


@pytest.mark.parametrize("version", ["2.0.dev{}", "2.0.0.dev{0}+g{0}ab3c4d", "2.0-nightly{}"])
def test_an_error_that_names_its_build_is_one_entry(nights, version):
    def run(number, error):
        text = f"RuntimeError: lib {version.format(number)} {error}\n"
        outcome = StepResult(1, output=text, stderr=text, traced=True) if error else "pass"
        nights.run(ONE_BUILD, lambda *_: outcome, found={"lib": {"0": [f"2.0.dev{number}"]}})

    for number, error in enumerate(["", "is broken", "is broken", "is broken", "has no kernels"]):
        run(number, error)
    assert nights.feed() == ["regressed", "changed"] and "no kernels" in nights.feed("content")[1]


def test_a_flaky_cell_that_fails_every_attempt_says_that_it_is_waiting(nights):
    for attempts in ("pass", ["fail", "pass"], "pass"):
        nights.run(ONE, {"x": attempts})
    assert "waiting" not in nights.text().lower()
    for runs in (1, 2):
        page, index, badge, terminal, markdown = nights.everywhere(nights.run(ONE, {"x": "fail"}))
        assert all("1 flaky and waiting" in text for text in (page, index, badge, terminal, markdown))
        assert all(f"after 3 runs in a row, and has had {runs}" in text for text in (page, terminal, markdown))
    nights.run(ONE, {"x": "fail"})
    assert nights.feed() == ["regressed"] and "waiting" not in nights.text().lower()
