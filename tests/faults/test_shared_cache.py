import signal
import time

import pytest

from tests.faults.runs import Run, assert_nothing_runs, read_outcomes


@pytest.mark.parametrize("first_is_killed", [False, True], ids=["both live", "the builder is killed"])
def test_two_runs_that_need_one_environment(anywhere, client, gate, first_is_killed):
    anywhere.write("m.yaml", f"setup: '{gate.setup}'\nrun: {gate.completeness_check}")
    first = Run(anywhere, "--out", "first")
    with gate.wait_for_arrival() as setup:
        gate.open()
        second = Run(anywhere, "--out", "second")
        second.wait_for((anywhere.folder / "second/m/results.json").exists)
        time.sleep(0.5)
        assert not second.announced
        if first_is_killed:
            first.signal(signal.SIGKILL)
        else:
            setup.sendall(b"\n")
        first.finish()
    assert second.finish().cell["outcome"] == "pass"
    assert list(read_outcomes(anywhere.folder / "first/m").values()) == ([] if first_is_killed else ["pass"])
    assert gate.arrivals == 1 + first_is_killed
    for run in (first, second):
        assert_nothing_runs(run, client)
