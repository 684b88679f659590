import itertools
import random
import shutil
import signal
import sys
import time
import uuid
from contextlib import suppress

import docker
import pytest

from tests.faults.runs import Run, assert_nothing_runs, list_containers, read_outcomes, read_stored_cells
from tests.support.command import wait_until

each_signal = pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])

GRID = """
setup: 'echo -n first >>halves; sleep 0.2; echo second >>halves # {{ build }} TOKEN'
build: test "$(cat "$ENVDOCTOR_SOURCES/halves")" = firstsecond
axes:
  build: [a, b]
  how:
    values:
      pass: {run: setsid sleep 600 & sleep 0.2}
      fail: {run: sleep 0.1; exit 4}
      crash: {run: "bash -c 'sleep 0.1; kill -SEGV $$' || true"}
"""
TRUTH = {f"build={build},how={how}": how for build in "ab" for how in ("pass", "fail", "crash")}

# Runs a script, and is killed just before its Nth change to the files under reports/.
KILLED_AT_WRITE = """
import itertools, os, runpy, sys
writes, fatal = itertools.count(1), int(sys.argv[1])
def audit(event, arguments):
    if event == "os.rename" and "reports/" in str(arguments[1]) and next(writes) == fatal:
        os.kill(os.getpid(), 9)
sys.addaudithook(audit)
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)], ids=["kill", "ctrl-c"]
)
def test_at_random_moments(anywhere, client, number):
    anywhere.write("m.yaml", GRID.replace("TOKEN", uuid.uuid4().hex) + "repeat: 2")
    chance, folder, runs, before = random.Random(number), anywhere.folder / "reports/m", [], {}
    for lines in (1, 2, 4, 3):
        runs.append(run := Run(anywhere, "--resume", "--jobs", 2))
        run.wait_for(lambda run=run, lines=lines: len(run.lines) >= lines)
        time.sleep(chance.uniform(0, 0.3))
        run.signal(number)
        # Once all is stored, the run may be over, or Python may have given up its handler.
        assert run.finish().code in ({130, 1, -number} if read_outcomes(folder) == TRUTH else {130, -signal.SIGKILL})
        assert_nothing_runs(run, client)
        now = read_stored_cells(folder)
        assert run.announced.items() <= read_outcomes(folder).items() <= TRUTH.items()
        assert not any(cell.flaky for cell in now.values())
        assert all(
            (now[name].measured, now[name].attempts) == (old.measured, old.attempts) for name, old in before.items()
        )
        before = now
    last = Run(anywhere, "--resume")
    assert last.finish().outcomes == TRUTH
    assert last.announced.keys() == TRUTH.keys() - before.keys()
    if client:
        wait_until(lambda: not any(list_containers(run, client) for run in (*runs, last)))


@each_signal
def test_a_half_built_environment_is_never_used(anywhere, client, gate, number):
    anywhere.write("m.yaml", f"setup: '{gate.setup}'\nrun: {gate.completeness_check}")
    run = Run(anywhere)
    with gate.wait_for_arrival() as setup:
        run.signal(number)
        assert setup.recv(1) == b""
    assert run.finish().code == (130 if number == signal.SIGINT else -number)
    assert_nothing_runs(run, client)
    assert read_stored_cells(anywhere.folder / "reports/m") == {}
    gate.open()
    assert Run(anywhere).finish().cell["outcome"] == "pass"
    assert gate.arrivals == 2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=["kill", "ctrl-c", "term"])
def test_a_repro_that_ignores_signals_ends_with_the_run(anywhere, client, number):
    anywhere.write(
        "m.yaml",
        """
        trace: false
        axes:
          how:
            values:
              quick: {run: 'true'}
              stubborn: {run: "trap '' INT TERM HUP; setsid sleep 600 & touch ../../asleep; wait"}
        """,
    )

    def sleeping():
        for container in list_containers(run, client) if client else ():
            with suppress(docker.errors.APIError):
                return list(client.api.get_archive(container["Id"], "/tmp/asleep")[0])
        return (anywhere.folder / "tmp/asleep").exists()

    run = Run(anywhere, "--jobs", 1)
    run.wait_for(lambda: run.announced and sleeping())
    run.signal(number)
    assert run.finish(60).code == (-number if number == signal.SIGKILL else 130)
    assert_nothing_runs(run, client)
    assert read_outcomes(anywhere.folder / "reports/m") == {"how=quick": "pass"}


def test_at_every_write(user):
    """The run that picks up after an unfinished one is killed too."""
    matrix = "trace: false\nrepeat: 1\naxes: {code: [0, 1]}\nrun: echo %s; exit {{ code }}"
    truth, folder = {"code=0": "pass", "code=1": "fail"}, user.folder / "reports/m"
    assert user.run(matrix % "old").outcomes == truth
    shutil.copytree(folder.parent, user.folder / "earlier")
    user.write("m.yaml", matrix % "new")
    for write in itertools.count(1):
        shutil.rmtree(folder.parent)
        shutil.copytree(user.folder / "earlier", folder.parent)
        run = Run(user, "--jobs", 1, through=[sys.executable, "-c", KILLED_AT_WRITE, write])
        if run.finish().code != -signal.SIGKILL:
            break
        assert_nothing_runs(run)
        if not user.results()["finished"]:
            Run(user, "--resume", through=[sys.executable, "-c", KILLED_AT_WRITE, 2]).finish()
        assert read_outcomes(folder) == truth
        assert all("new" in read_stored_cells(folder)[name].recipe.run for name in run.announced), write
    assert write > 8
