"""On an engine of the tests' own."""

import signal

import pytest

from tests.faults.runs import Run, assert_nothing_runs, list_containers, read_outcomes, read_stored_cells
from tests.support.command import stretch, wait_until

# The second cell is long enough to be caught in, and the third is left for after the fault.
MATRIX = "axes: {turn: [1, 2, 3]}\nrun: if [ {{ turn }} = 2 ]; then sleep %d; fi"
ALL_PASS = {f"turn={number}": "pass" for number in (1, 2, 3)}


def run_until_second_cell(engine_user, engine):
    engine_user.write("m.yaml", MATRIX % stretch(3))
    run = Run(engine_user, "--jobs", 1)
    run.wait_for(lambda: run.announced and engine.is_running("sleep"))
    return run


@pytest.mark.parametrize("death", ["killed", pytest.param("stopped", marks=pytest.mark.slow)])
def test_the_engine_dies_in_a_run(engine_user, engine, death):
    run = run_until_second_cell(engine_user, engine)
    engine.kill() if death == "killed" else engine.stop()
    done = run.finish()
    assert done.code == 3
    assert read_outcomes(engine_user.folder / "reports/m") in (
        {"turn=1": "pass", "turn=2": second, "turn=3": "error"} for second in ("error", "pass")
    )
    assert done.json["findings"] == []
    wait_until(lambda: not engine.is_running("sleep"))
    engine.start()
    again = Run(engine_user, "--resume")
    assert again.finish().outcomes == ALL_PASS
    assert "turn=1" not in again.announced
    assert not list_containers(run, engine.client)


@pytest.mark.slow
def test_the_engine_dies_in_a_build(engine_user, engine):
    engine_user.write(
        "m.yaml", f"setup: echo first >>halves; sleep {stretch(2)}\nrun: test $(wc -l <$ENVDOCTOR_SOURCES/halves) = 1"
    )
    run = Run(engine_user)
    run.wait_for(lambda: engine.is_running("sleep"))
    engine.kill()
    done = run.finish()
    assert (done.code, done.cell["outcome"]) == (3, "error")
    engine.start()
    assert Run(engine_user).finish().cell["outcome"] == "pass"
    assert not list_containers(run, engine.client)


def test_ctrl_c_ends_a_run_whose_engine_hangs(engine_user, engine):
    run = run_until_second_cell(engine_user, engine)
    engine.suspend()
    try:
        run.signal(signal.SIGINT)
        assert run.finish(60).code == 130
    finally:
        engine.resume()
    assert read_outcomes(engine_user.folder / "reports/m") == {"turn=1": "pass"}
    assert_nothing_runs(run, engine.client)


def test_the_engines_disk_fills(engine_user, engine):
    matrix = """
        axes:
          needs:
            values:
              nothing: {run: 'true'}
              run: {run: head -c 64M /dev/zero >big 2>/dev/null}
              setup: {setup: head -c 64M /dev/zero >big 2>/dev/null, run: 'true'}
              commit: {setup: head -c 24M /dev/zero >big, run: 'true'}
        """
    assert engine_user.run(matrix, "--only", "needs=nothing").code == 0
    engine.disk.leave_free(32 << 20)
    run = Run(engine_user, "--jobs", 1)
    done = run.finish()
    assert done.code == 3
    assert done.outcomes == {"needs=nothing": "pass"} | {f"needs={it}": "error" for it in ("run", "setup", "commit")}
    assert_nothing_runs(run, engine.client)
    engine.disk.leave_free(1 << 30)
    assert Run(engine_user, "--resume").finish().code == 0
    assert {cell.outcome for cell in read_stored_cells(engine_user.folder / "reports/m").values()} == {"pass"}


@pytest.mark.slow
def test_over_tcp(engine_user, engine):
    engine_user.write("die.sh", "kill -SEGV $$")
    matrix = "files: die.sh\naxes: {how: {values: {pass: {run: 'true'}, crash: {run: bash die.sh || true}}}}"
    engine_user.run(matrix, "--only", "how=pass")  # the engine's network leads to no index
    engine_user.write("m.yaml", f"{matrix}\nsetup: touch made\nbuild: test -e $ENVDOCTOR_SOURCES/made")
    run = Run(engine_user, through=engine.network.enter, DOCKER_HOST=engine.TCP)
    assert run.finish().outcomes == {"how=pass": "pass", "how=crash": "crash"}
    assert_nothing_runs(run, engine.client)
