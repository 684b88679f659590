"""Whole runs on the fake engine."""

import signal
import threading

import pytest

from envdoctor import read_results
from envdoctor.cli.common import exit_code
from envdoctor.errors import BuildFailed, Unavailable, Uninstallable
from envdoctor.runner.options import ProgressListener
from envdoctor.runner.run import Interrupted
from tests.support.fake_engine import FakeEngine

ONE = "run: repro\n"
THREE = "axes: {n: [1, 2, 3]}\nrun: n={{ n }}\n"
TWO_ENVIRONMENTS = "axes: {mode: [x, y], lib: [a, b]}\nsetup: lib {{ lib }}\nrun: '{{ lib }}{{ mode }}'\n"
OUTAGE = Unavailable("the index is down")


def outcomes(results):
    return [cell.outcome for cell in results.cells]


def test_a_run_is_analyzed_stored_and_reported(run, tmp_path):
    run(THREE, FakeEngine())
    results = run(THREE, FakeEngine({"n=2": "crash"}))
    assert outcomes(results) == ["pass", "crash", "pass"]
    assert len(results.findings) == 1
    assert [(change.kind, change.cell) for change in results.changes] == [("regressed", "n=2")]
    assert read_results(tmp_path / "site/m") == results
    assert "SIGSEGV" in (tmp_path / "site/m/index.html").read_text()


def test_an_environment_is_built_once_and_its_cells_run_before_the_next_build(run):
    engine = FakeEngine()
    run(TWO_ENVIRONMENTS, engine, jobs=1)
    assert [name for _, name in engine.calls] == ["lib a", "ax", "ay", "lib b", "bx", "by"]


def test_cells_that_share_an_environment_run_at_the_same_time(run):
    all_running = threading.Barrier(3, timeout=300)

    def wait_for_the_others(cell, attempt):
        all_running.wait()
        return "pass"

    engine = FakeEngine(wait_for_the_others)
    assert outcomes(run(THREE, engine, jobs=3)) == ["pass"] * 3
    assert engine.builds.total() == 1


@pytest.mark.parametrize("error", [BuildFailed("no compiler"), Uninstallable("no such version"), OUTAGE])
def test_a_failed_build_affects_only_its_own_cells(run, error):
    engine = FakeEngine(build_errors={"lib a": error})
    assert outcomes(run(TWO_ENVIRONMENTS, engine)) == [error.outcome, "pass"] * 2
    assert engine.builds == {"lib a": 1, "lib b": 1}
    assert engine.attempts == {"bx": 1, "by": 1}


@pytest.mark.parametrize(
    ("script", "repeat", "attempts", "outcome", "flaky"),
    [
        (["pass"], None, 1, "pass", False),
        (["fail"], None, 2, "fail", False),
        (["crash", "pass"], None, 2, "crash", True),
        (["timeout"], None, 2, "timeout", False),
        (["fail"], 1, 1, "fail", False),
        (["pass", "fail", "crash", "pass"], 5, 5, "crash", True),
        (["fail", OUTAGE], 5, 2, "fail", False),
    ],
)
def test_repeats(run, script, repeat, attempts, outcome, flaky):
    engine = FakeEngine({"repro": script})
    [cell] = run(ONE, engine, repeat=repeat).cells
    assert engine.attempts["repro"] == len(cell.attempts) == attempts
    assert (cell.outcome, cell.flaky) == (outcome, flaky)


def test_the_repeat_option_overrides_the_matrix(run):
    for option, attempts in [(None, 3), (2, 2)]:
        engine = FakeEngine()
        run(ONE + "repeat: 3", engine, repeat=option)
        assert engine.attempts["repro"] == attempts


def test_resume_runs_the_cells_that_ctrl_c_left(run):
    interrupted = threading.Event()

    class PressCtrlC(ProgressListener):
        def finished(self, cell):
            signal.raise_signal(signal.SIGINT)

    def block_after_the_first(cell, attempt):
        if cell != "n=1":
            interrupted.wait(300)
        return "pass"

    with pytest.raises(Interrupted) as caught:
        run(THREE, FakeEngine(block_after_the_first), PressCtrlC(), jobs=1)
    interrupted.set()
    assert caught.value.results.pending == ["n=2", "n=3"]

    engine = FakeEngine()
    results = run(THREE, engine, resume=True)
    assert engine.attempts == {"n=2": 1, "n=3": 1}
    assert (outcomes(results), results.pending) == (["pass"] * 3, [])


def test_a_run_that_died_is_added_to_the_history_and_resumed(run, tmp_path):
    with pytest.raises(SystemExit):
        run(THREE, FakeEngine({"n=2": SystemExit()}), jobs=1)
    engine = FakeEngine()
    run(THREE, engine, resume=True)
    assert engine.attempts == {"n=2": 1, "n=3": 1}
    assert len(list(tmp_path.glob("site/m/runs/*.json"))) == 2


def test_resume_runs_only_cells_whose_recipe_changed(run):
    run(THREE, FakeEngine())
    engine = FakeEngine()
    run(THREE.replace("n={{ n }}", "n={{ n }}{{ ' --new' if n == '2' else '' }}"), engine, resume=True)
    assert engine.attempts == {"n=2 --new": 1}


def test_rerun_failed_goes_by_what_the_matrix_expects_now(run):
    run(THREE, FakeEngine({"n=1": "fail", "n=2": "fail"}))
    engine = FakeEngine()
    results = run(THREE + "expect: [{when: {n: 1}, outcome: fail}]", engine, rerun_failed=True)
    assert engine.attempts == {"n=2": 1}
    assert outcomes(results) == ["fail", "pass", "pass"]


def test_an_outage_keeps_the_earlier_measurement_until_the_cell_runs_again(run):
    run(THREE, FakeEngine({"n=2": "crash"}))
    results = run(THREE, FakeEngine({"n=2": OUTAGE}))
    cell = results.cells[1]
    assert (cell.outcome, cell.latest_outcome, results.changes) == ("crash", "unavailable", [])

    engine = FakeEngine()
    results = run(THREE, engine, resume=True)
    assert engine.attempts == {"n=2": 1}
    assert [(change.kind, change.cell) for change in results.changes] == [("fixed", "n=2")]


def test_results_from_another_platform_are_not_kept(run):
    run(THREE, FakeEngine())
    results = run(THREE, FakeEngine(arch="aarch64"), only=["n=1"])
    assert [cell.id for cell in results.cells] == ["n=1"]


@pytest.mark.parametrize(
    ("script", "code", "strict_code"),
    [
        ({"n=3": "crash"}, 0, 0),
        ({}, 1, 1),
        ({"n=3": "crash", "n=1": "fail"}, 1, 1),
        ({"n=3": OUTAGE}, 0, 3),
        ({"n=3": OUTAGE, "n=1": "fail"}, 1, 3),
        ({"n=1": OUTAGE, "n=2": OUTAGE, "n=3": OUTAGE}, 3, 3),
        ({"n=3": "crash", "n=1": RuntimeError("a bug in the engine")}, 3, 3),
    ],
)
def test_exit_codes(run, script, code, strict_code):
    cells = run(THREE + "expect: [{when: {n: 3}, outcome: crash}]", FakeEngine(script)).cells
    assert (exit_code(cells, strict=False), exit_code(cells, strict=True)) == (code, strict_code)


@pytest.mark.parametrize(("other", "code"), [(None, 0), (Uninstallable("no"), 3), (OUTAGE, 3)])
def test_a_run_in_which_nothing_ran_does_not_succeed(run, no_site, other, code):
    engine = FakeEngine(build_errors={"lib a": Uninstallable("no")} | ({"lib b": other} if other else {}))
    cells = run(TWO_ENVIRONMENTS + "expect: [{outcome: [pass, uninstallable]}]", engine).cells
    assert (exit_code(cells, strict=False), exit_code(cells, strict=False, is_shard=True)) == (code, 0)
