"""--only, --rerun-failed and --resume keep the other cells' results, with their dates."""

import pytest

MATRIX = """\
axes:
  kind:
    values:
      passes: {}
      foreseen: {run: exit 1}
      surprising: {run: exit 2}
      unavailable: {base: "debian:bookworm-slim"}
run: "true"
expect: [{when: {kind: foreseen}, outcome: fail}]
"""
EDITED = MATRIX.replace('run: "true"', "run: echo edited").replace("passes: {}", "passes: {}\n      added: {}")


def measured_last(console):
    results = console.results()
    return [cell.values["kind"] for cell in results.cells if cell.measured >= results.started]


@pytest.mark.parametrize(
    ("options", "again", "code"),
    [
        (["--only", "kind=passes"], ["passes"], 0),
        (["--rerun-failed"], ["surprising", "unavailable"], 1),
        (["--resume"], ["unavailable"], 1),
    ],
)
def test_the_other_cells_are_kept(console, options, again, code):
    console.run(MATRIX)
    before = console.cells()
    assert console.run(MATRIX, "site", *options).code == code
    assert measured_last(console) == again and console.changes() == []
    assert [name for name, cell in console.cells().items() if cell != before[name]] == [f"kind={k}" for k in again]


def test_a_kept_cell_whose_recipe_changed_is_no_evidence_until_it_is_resumed(console):
    console.run(MATRIX)
    console.run(EDITED, "site", "--only", "kind=surprising")
    assert console.cells()["kind=passes"].outdated and console.cells()["kind=surprising"].fixes == []
    console.run(EDITED, "site", "--resume")
    assert measured_last(console) == ["passes", "added", "unavailable"]
    assert console.changes() == [("new", "kind=added")] and console.cells()["kind=surprising"].fixes


def test_a_kept_cell_is_judged_by_todays_expectations(console):
    console.run(MATRIX)
    assert console.run(MATRIX.replace("kind: foreseen}", "kind: surprising}"), "site", "--resume").code == 1
    assert [cell.values["kind"] for cell in console.results().cells if not cell.expected] == ["foreseen"]


def test_rerunning_the_failures_of_no_run_is_no_success(console):
    done = console.run(MATRIX, "site", "--rerun-failed")
    assert done.code == 2 and "finds no results" in done.err
