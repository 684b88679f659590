import json
import os
import signal
from datetime import timedelta

import pytest

from tests.support.command import wait_until

HEALTHY = "axes: {n: [1, 2]}\nrun: echo {{ n }}\n"
BROKEN = "axes: {n: [1, 2]}\nrun: echo {{ n }}; [ {{ n }} = 1 ]\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("left", [0, 100], ids=["empty", "cut short"])
def test_a_truncated_results_file_is_named_and_then_recovered(console, left):
    console.run(HEALTHY)
    path = console.folder / "site/m/results.json"
    path.write_bytes(damaged := path.read_bytes()[:left])
    for command in (["report", "build", "site"], ["check", "site/m"]):
        done = console(*command)
        assert done.code == 2 and "results.json is damaged" in done.err
    done = console.run(BROKEN, "site", "--only", "n=2")
    assert done.code == 1 and "the last complete run is used" in done.err
    assert console.changes() == [("regressed", "n=2")] and len(console.cells()) == 2
    assert [aside.read_bytes() for aside in path.parent.glob("results.json.damaged-*")] == [damaged]


def test_one_damaged_matrix_does_not_keep_the_others_out_of_a_report(console):
    console.run(HEALTHY)
    console.run(f"name: other\n{HEALTHY}")
    (console.folder / "site/m/results.json").write_text("{")
    assert console("report", "build", "site", "--junit", "j.xml").code == 2
    assert (console.folder / "j.xml").read_text().count("<testcase") == 2


def test_a_damaged_part_and_a_damaged_site_are_merged_from_their_runs(console):
    console.run(HEALTHY)
    console.run(BROKEN, "part")
    for folder in ("site", "part"):
        (console.folder / folder / "m/results.json").write_text('{"format":1,"na')
    assert console.merge("part").code == 1
    assert console.changes() == [("regressed", "n=2")]


def test_a_newer_format_is_refused_by_name_and_left_untouched(console):
    console.run(HEALTHY, "part")
    console.run(HEALTHY)
    folder = console.folder / "site/m"
    (folder / "results.json").write_text(json.dumps({"format": 2, "grid": "of another shape"}))
    before = contents(folder)
    for done in (
        console.run(HEALTHY, "site", "--keep", "1"),
        console.merge("part"),
        console("report", "merge", "site", "--out", "part"),
        console("report", "build", "site"),
        console("check", "site/m"),
    ):
        assert done.code == 2 and "site/m/results.json has format 2" in done.err
        assert contents(folder) == before


def test_fields_from_a_later_release_are_ignored(console):
    console.run(HEALTHY)
    path = console.folder / "site/m/results.json"
    document = json.loads(path.read_text())
    document["later"] = document["cells"][0]["later"] = {"a": 1}
    path.write_text(json.dumps(document))
    assert console.run(BROKEN).code == 1
    assert console.changes() == [("regressed", "n=2")]


def test_keep_drops_old_runs_and_only_their_logs(console):
    text = "axes: {n: [1, 2]}\nrun: echo {{ n }} $RANDOM$RANDOM\n"
    console.run(text)
    for _ in range(3):
        console.run(text, "site", "--only", "n=1", "--keep", "2")
    named = {cell.attempts[0].log for run in console.runs() for cell in console.results(run).cells}
    assert len(console.runs()) == 2 and len(named) == 3
    assert {f"logs/{path.name}" for path in console.folder.glob("site/m/logs/*")} == named


def test_runs_stay_in_order_when_the_clock_goes_back(console):
    for text in (HEALTHY, BROKEN, HEALTHY):
        console.run(text)
        console.now -= timedelta(days=1)
    assert [[change.kind for change in console.results(run).changes] for run in console.runs()] == [
        [],
        ["regressed"],
        ["fixed"],
    ]


def test_a_second_run_is_refused_and_a_killed_one_is_resumed(user):
    gate = user.folder / "gate"
    matrix = f"axes: {{n: [1, 2]}}\nrun: until [ {{{{ n }}}} = 1 -o -e '{gate}' ]; do sleep 0.05; done\n"
    user.write("m.yaml", matrix)
    first = user.start("matrix", "run", "m.yaml", "--engine", "local")
    try:
        [finished] = wait_until(lambda: list(user.folder.glob("reports/m/unfinished/*.json")))
        done = user("matrix", "run", "m.yaml", "--engine", "local")
        assert done.code == 2 and "Another run is writing" in done.err
        user.write("other.yaml", HEALTHY)
        assert user("matrix", "run", "other.yaml", "--engine", "local").code == 0
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        gate.touch()
        first.communicate()
    kept = json.loads(finished.read_text())
    done = user.run(matrix, "--resume")
    assert done.code == 0 and done.outcomes == {"n=1": "pass", "n=2": "pass"}
    assert done.cells["n=1"] == kept | {"engine": "local"} and "n=1" not in done.err


@pytest.mark.parametrize("first_cell_done", [False, True], ids=["before its first cell", "before its last write"])
def test_a_run_that_was_killed_is_in_the_history_once(console, first_cell_done):
    console.run(HEALTHY)
    console.wait(minutes=1)
    path = console.folder / "site/m/results.json"
    begun = {} if first_cell_done else {"started": f"{console.now:%FT%TZ}", "pending": ["n=1", "n=2"]}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"finished": None} | begun))
    done = console.run(HEALTHY, "site", "--resume")
    assert ("[2/2]" in done.err) is not first_cell_done
    assert len(console.runs()) == 2
