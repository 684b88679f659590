import json
import shlex
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from envdoctor.engines.supervisor_client import SupervisorPool
from tests.faults.runs import RESTRICTED, Run, assert_nothing_runs
from tests.support.command import COMMAND, Done

MATRIX = f"""
axes:
  how:
    values:
      pass: {{run: setsid sleep 600 & true}}
      fail: {{run: exit 4}}
      crash: {{run: "{sys.executable} -c 'import ctypes; ctypes.string_at(0)'; echo after"}}
      timeout: {{run: sleep 600, timeout: 0.2s}}
"""


def assert_outcomes_and_untraced_caveat(done):
    assert done.outcomes == {f"how={how}": how for how in ("pass", "fail", "crash", "timeout")}
    assert done.cells["how=crash"]["signal"] == "SIGSEGV"
    assert all("untraced" in str(cell["caveats"]) for cell in done.cells.values())


def test_with_no_ptrace_and_no_namespaces(user):
    user.write("m.yaml", MATRIX)
    run = Run(user, through=RESTRICTED)
    assert_outcomes_and_untraced_caveat(done := run.finish())
    assert all("network was not cut off" in str(cell["caveats"]) for cell in done.cells.values())
    assert_nothing_runs(run)


def test_under_another_tracer(user):
    user.write("m.yaml", MATRIX)
    step = {"script": shlex.join([COMMAND, "matrix", "run", "m.yaml", "--engine=local"]), "timeout": 300, "trace": True}
    request = {"steps": [step], "env": user.variables({}), "scratch": str(user.folder), "cwd": str(user.folder)}
    with closing(SupervisorPool()) as supervisors:
        [outer] = supervisors.send(request).steps
    if not outer.traced:
        pytest.skip("this machine allows no ptrace")
    assert_outcomes_and_untraced_caveat(Done(outer.exit, json.dumps(user.results()), outer.output))


def test_with_no_overlay_an_environment_that_a_kill_left_in_doubt_is_rebuilt(user):
    user.write(
        "m.yaml",
        f"""
        trace: false
        setup: 'true'
        run: |
          mkdir "$ENVDOCTOR_SOURCES/litter"
          if mkdir "{user.folder}/once"; then sleep 600; fi
        """,
    )
    run = Run(user, through=RESTRICTED)
    run.wait_for((user.folder / "once").exists)
    run.signal(signal.SIGKILL)
    run.finish()
    assert_nothing_runs(run)
    assert Run(user, through=RESTRICTED).finish().cell["outcome"] == "pass"


def test_engines_says_what_is_lacking(user):
    output = subprocess.run(
        [*RESTRICTED, COMMAND, "engines", "--require", "local"], capture_output=True, text=True, check=True
    ).stdout
    assert all(text in output for text in ("untraced", "cannot cut a repro off", "no overlays"))
