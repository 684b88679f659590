import json
import shutil

import pytest


def matrix(broken="0", more="", axes="{n: [1, 2, 3, 4]}"):
    """Each n has its own environment."""
    return f"axes: {axes}\nsetup: 'echo {{{{ n }}}}'\nrun: 'echo {{{{ n }}}}; [ {{{{ n }}}} != {broken} ]'\n{more}\n"


def shards(console, text, *options, numbers=(1, 2), from_site=False):
    for number in numbers:
        shutil.rmtree(f"p{number}", ignore_errors=True)
        if from_site:
            shutil.copytree("site", f"p{number}")
        console.run(text, f"p{number}", "--shard", f"{number}/2", *options)
    return [f"p{number}" for number in numbers]


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


either_start = pytest.mark.parametrize("from_site", [False, True], ids=["from nothing", "from the site"])


def test_merged_shards_equal_one_run(console):
    assert console.run(matrix("3"), "whole").code == 1
    assert console.merge(*shards(console, matrix("3")), "--junit", "j.xml").code == 1
    whole, merged = console.results("whole/m"), console.results()
    assert [(c.id, c.outcome, c.signature, c.fixes) for c in merged.cells] == [
        (c.id, c.outcome, c.signature, c.fixes) for c in whole.cells
    ]
    assert (merged.findings, merged.shard, merged.pending) == (whole.findings, None, [])
    assert [(console.folder / "site/m" / c.attempts[0].log).read_text() for c in merged.cells] == [
        "1\n",
        "2\n",
        "3\n",
        "4\n",
    ]
    assert (console.folder / "j.xml").read_text().count("<testcase") == 4


@either_start
def test_a_missing_shard_is_noticed_and_changes_nothing(console, from_site):
    console.run(matrix("2"))
    before = console.cells()
    done = console.merge(*shards(console, matrix("2"), numbers=[1], from_site=from_site), "p2")
    assert done.code == 3
    assert "Shard 2/2 is missing" in done.err and "p2 holds no results" in done.err
    assert (console.results().pending, console.changes()) == (["n=2", "n=4"], [])
    assert console.cells()["n=2"].measured == before["n=2"].measured < console.cells()["n=1"].measured

    first = console.cells()["n=1"]
    console.run(matrix("2"), "site", "--resume")
    assert console.results().pending == [] and console.cells()["n=1"] == first
    assert console.cells()["n=2"].measured > first.measured


@either_start
def test_changes_are_found_once_however_often_the_parts_are_merged(console, from_site):
    console.run(matrix("2"))
    parts = shards(console, matrix("3"), from_site=from_site)
    for _ in range(2):
        assert console.merge(*parts).code == 1
        assert console.changes() == [("regressed", "n=3"), ("fixed", "n=2")]
        assert len(console.runs()) == 2


def test_a_late_shard_completes_the_night(console):
    first, second = shards(console, matrix())
    assert console.merge(first).code == 3
    assert console.merge(first, second).code == 0
    assert len(console.cells()) == 4 and console.results().pending == []


def test_last_nights_folder_does_not_stand_in_for_a_shard(console):
    parts = shards(console, matrix())
    console.merge(*parts)
    shards(console, matrix(), numbers=[1])
    assert console.merge(*parts).code == 0, "a shard that is tried again joins the others"
    console.wait(days=1)
    shards(console, matrix(), numbers=[1])
    done = console.merge(*parts)
    assert done.code == 3 and "left over" in done.err
    assert console.results().pending == ["n=2", "n=4"]


def test_a_copy_of_the_site_is_not_a_run(console):
    console.run(matrix())
    (console.folder / "plan.json").write_text(console("matrix", "expand", "m.yaml", "--json").out)
    shutil.copytree("site", "p2")
    done = console.merge("p2", "--plan", "plan.json")
    assert done.code == 3 and "m: no part has run it" in done.err
    assert len(console.runs()) == 1
    done = console.merge(*shards(console, matrix(), numbers=[1], from_site=True), "p2")
    assert done.code == 3 and "Shard 2/2 is missing" in done.err


def test_a_new_site_takes_over_the_parts_history(console):
    console.run(matrix())
    parts = shards(console, matrix("3"), from_site=True)
    shutil.rmtree("site")
    console.merge(*parts)
    assert console.changes() == [("regressed", "n=3")] and len(console.runs()) == 2


@either_start
def test_an_outage_keeps_the_measurement_and_judges_it_by_todays_matrix(console, from_site):
    console.run(matrix("2"))
    today = matrix("2", "base: debian:bookworm-slim\nexpect: [{when: {n: 2}, outcome: fail, output: '2'}]")
    assert console.merge(*shards(console, today, from_site=from_site)).code == 3
    cell = console.cells()["n=2"]
    assert (cell.outcome, cell.lapse.outcome, cell.outdated) == ("fail", "unavailable", True)
    assert (cell.expected, cell.expectation, console.changes()) == (True, 0, [])
    assert (console.folder / "site/m" / cell.lapse.log).is_file()


@pytest.mark.parametrize(
    ("before", "after", "retired"),
    [
        (matrix(), matrix(axes="{n: [1, 2, 3]}"), ["n=4"]),
        (matrix(), matrix(more="exclude: [{n: 4}]"), ["n=4"]),
        (matrix(axes="{n: [1, 2], x: [a]}"), matrix(axes="{n: [1, 2]}"), ["n=1,x=a", "n=2,x=a"]),
        (matrix(more="include: [{n: 5, x: a}, {n: 5, x: b}]"), matrix(more="include: [{n: 5, x: a}]"), ["n=5,x=b"]),
    ],
    ids=["a value", "an exclusion", "an axis", "an include"],
)
def test_cells_that_left_the_matrix_are_retired(console, before, after, retired):
    console.run(before)
    console.merge(*shards(console, after))
    assert [cell for kind, cell in console.changes() if kind == "retired"] == retired
    assert not console.cells().keys() & retired


def test_cells_that_only_left_out_are_kept_and_do_not_fail_the_merge(console):
    text = matrix("3", "include: [{n: 5, x: a}, {n: 6}]")
    console.run(text)
    before = console.cells()
    assert console.merge(*shards(console, text, "--only", "n=1,2")).code == 0
    assert console.changes() == []
    assert [name for name, cell in console.cells().items() if cell.measured == before[name].measured] == list(before)[
        2:
    ]


def test_an_old_part_undoes_nothing(console):
    console.run(matrix("1", axes="{n: [1, 2]}"), "old")
    console.run(matrix())
    before = console.results()
    console.merge("old")
    assert console.results() == before


def test_runs_of_different_cells_add_up(console):
    console.run(matrix(), "a", "--only", "n=1,2")
    console.run(matrix(), "site", "--only", "n=3,4")
    assert console.merge("a/m", "site").code == 0
    assert list(console.cells()) == ["n=1", "n=2", "n=3", "n=4"]


def test_platforms_stay_apart(console):
    console.run(matrix(), "here")
    console.run(matrix("3"), "there")
    edit(console.folder / "there/m/results.json", lambda results: results["host"].update(arch="riscv64"))
    for order in (["here", "there"], ["there", "here"]):
        assert console.merge(*order).code == 1
        assert console.cells()["n=3"].outcome == "pass"
        assert console.cells("site/m@linux-riscv64")["n=3"].outcome == "fail"
        assert console.changes() == []


def test_a_killed_shard_gives_its_finished_cells(console):
    parts = shards(console, matrix())

    def as_if_killed(results):
        results.update(finished=None, pending=["n=2", "n=4"])
        (console.folder / "p2/m/unfinished").mkdir()
        (console.folder / "p2/m/unfinished/0.json").write_text(json.dumps(results["cells"][0]))
        results["cells"] = []

    edit(console.folder / "p2/m/results.json", as_if_killed)
    assert console.merge(*parts).code == 3
    assert (list(console.cells()), console.results().pending) == (["n=1", "n=2", "n=3"], ["n=4"])


def test_a_part_reaches_nothing_outside_its_folder(console):
    console.run(matrix(), "part")
    log = console.cells("part/m")["n=1"].attempts[0].log
    (console.folder / "part/m" / log).unlink()
    (console.folder / "part/m" / log).symlink_to(console.folder / "m.yaml")
    console.merge("part")
    assert not (console.folder / "site/m" / log).exists()
    edit(console.folder / "part/m/results.json", lambda results: results["host"].update(arch="/../../out"))
    done = console.merge("part")
    assert done.code == 2 and "cannot name a folder" in done.err


def test_no_results_at_all_is_bad_usage(console):
    done = console.merge("nothing")
    assert done.code == 2 and "nothing holds no results" in done.err
    assert not (console.folder / "site").exists()


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [("started", "2099-13-45T00:00:00Z", 2), ("shard", {"index": 1, "count": 10**15, "grid": []}, 3)],
)
def test_absurd_parts_get_a_message(console, field, value, code):
    console.run(matrix())
    [part] = shards(console, matrix(), numbers=[1])
    edit(console.folder / part / "m/results.json", lambda results: results.update({field: value}))
    done = console.merge(part)
    assert done.code == code and 0 < len(done.err.splitlines()) < 15
