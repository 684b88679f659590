import os
import signal
import subprocess

import pytest

from envdoctor.engines.docker.engine import MAX_PROCESSES
from tests.faults.runs import RESTRICTED, Run, assert_nothing_runs, read_outcomes


def test_a_repro_that_forks_without_end(docker_user, docker_client):
    if not docker_client.info().get("PidsLimit"):
        pytest.skip("this engine cannot cap processes")
    docker_user.write(
        "m.yaml",
        f"""
        axes:
          how:
            values:
              forks:
                timeout: 30s
                repeat: 1
                build: grep -qsx {MAX_PROCESSES} /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max
                run: |
                  breed() {{ breed | breed & wait; }}
                  read -r complaint < <(breed 2>&1); echo "$complaint"; exit 1
              healthy: {{run: sleep 1; ls | cat}}
        """,
    )
    run = Run(docker_user, "--jobs", 2)
    cells = run.finish().cells
    assert cells["how=healthy"]["outcome"] == "pass"
    # It ends at the first fork that is refused, unless a busy machine keeps it from getting that far.
    assert (cells["how=forks"]["outcome"], "fork: " in docker_user.log(cells["how=forks"])) in {
        ("fail", True),
        ("timeout", False),
    }
    assert_nothing_runs(run, docker_client)


@pytest.mark.parametrize("place", ["local", "restricted", "docker"])
def test_what_a_repro_writes_into_its_environment_reaches_no_other_attempt(request, index, place):
    """The two environments have one file of `lamp` between them, where it is a hard link."""
    user = request.getfixturevalue("docker_user" if place == "docker" else "user")
    index.publish("lamp", "1.0")
    index.publish("shade", "1.0")
    user.env["PIP_INDEX_URL"] = index.url
    user.write(
        "m.yaml",
        """
        pip: lamp
        repeat: 2
        trace: false
        run: |
          lamp=$(python -c 'import lamp; print(lamp.__file__)'); test ! -e "$CONDA_PREFIX/litter"
          if [ {{ shade }} = none ]; then echo 'raise SystemExit(1)' >>"$lamp"; touch "$CONDA_PREFIX/litter"; fi
        axes: {shade: {pip: shade, values: [none, "1.0"]}}
        """,
    )
    run = Run(user, "--jobs", 1, through=RESTRICTED if place == "restricted" else ())
    assert run.finish().outcomes == {"shade=none": "pass", "shade=1.0": "pass"}
    assert_nothing_runs(run, request.getfixturevalue("docker_client") if place == "docker" else None)


def test_a_repro_that_kills_its_watcher_or_leaves_a_mess(user):
    user.write(
        "m.yaml",
        """
        trace: false
        axes:
          how:
            values:
              watcher: {run: setsid sleep 600 & kill -KILL $PPID; wait}
              stopped: {run: kill -STOP $PPID; sleep 0.2}
              group: {run: setsid sleep 600 & kill 0}
              locked: {run: mkdir -p a/b; touch a/b/c; chmod 0 a/b a}
              deep: {run: mkdir -p $(printf 'a/%.0s' $(seq 1500))}
        """,
    )
    run = Run(user, "--jobs", 1)
    assert run.finish().code == 3
    assert read_outcomes(user.folder / "reports/m") == {
        "how=watcher": "error",
        "how=stopped": "pass",
        "how=group": "fail",
        "how=locked": "pass",
        "how=deep": "pass",
    }
    assert_nothing_runs(run)


def test_a_daemon_that_may_not_be_killed_does_not_hold_up_the_run(user):
    as_root = ["unshare", "--map-root-user", "--map-auto"] if os.geteuid() else []
    through = [*as_root, "setpriv", "--bounding-set", "-kill"]
    probe = subprocess.run([*through, "setpriv", "--reuid=1000", "true"], capture_output=True, text=True, check=False)
    if probe.returncode:
        pytest.skip(f"becoming another user needs root, or uidmap and user namespaces: {probe.stderr.strip()}")
    user.write(
        "m.yaml",
        f"""
        trace: false
        run: head -n 1 < <(setpriv --reuid 1000 sh -c 'echo $$; exec sleep 600') >> "{user.folder}/pids"
        """,
    )
    try:
        assert Run(user, through=through).finish(60).cell["outcome"] == "pass"
    finally:
        for pid in (user.folder / "pids").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
