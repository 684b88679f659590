"""`matrix shell --build` and `--gdb`."""

import os
import signal
import subprocess

import pytest

from tests.support.command import COMMAND, wait_until

MATRIX = """
python: 3.12
env: {PYTHONPATH: mine, TEXT: "a 'b'"}
build: mkdir mine; echo 'import ctypes; ctypes.string_at(0)' > mine/re.py
ignore_crashes: sh
run: |
  echo "[$TEXT]" | cat
  sh -c 'kill -SEGV $$' || true
  mv mine/re.py mine/bad.py
  bash -c 'python -c "import bad"; true'
"""


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_gdb_stops_at_a_crash_that_a_parent_hides(anywhere):
    anywhere.write("m.yaml", MATRIX)
    done = anywhere("matrix", "shell", "m.yaml", "--engine", anywhere.engine, "--gdb", stdin="print 6 * 7\n")
    assert "[a 'b']" in done.out
    assert '"python" received signal SIGSEGV' in done.out
    assert "string_at" in done.out
    assert "$1 = 42" in done.out


def test_build_runs_first_only_if_asked(user):
    shell = ("matrix", "shell", "m.yaml", "--engine", "local")
    user.write("m.yaml", "{build: touch made, run: 'true'}")
    assert user(*shell, "--", "ls").out == ""
    assert user(*shell, "--build", "--", "ls").out == "made\n"
    user.write("m.yaml", "{build: exit 7, run: 'true'}")
    failed = user(*shell, "--build", "--", "echo", "ran")
    assert (failed.code, failed.out) == (7, "")
    assert user(*shell, "--build", stdin="echo opened").out == "opened\n"


def test_the_core_limit_stops_a_dump_to_a_program_and_keeps_the_hard_limit(anywhere, request):
    show = ["grep", "core", "/proc/self/limits"]
    cell = anywhere.run(f"run: {' '.join(show)}").cell
    if anywhere.engine == "docker":
        containers = request.getfixturevalue("docker_client").containers
        bare = containers.run(cell["lock"]["base"], show, network_mode="none", remove=True).decode()
    else:
        bare = subprocess.check_output(show, text=True)
    hard = bare.split()[5]
    limits = ["0" if hard == "0" else "1", hard]
    assert anywhere.log(cell).split()[4:6] == limits
    shell = anywhere("matrix", "shell", "m.yaml", "--engine", anywhere.engine, "--", *show)
    assert shell.out.split()[4:6] == limits


def test_ctrl_c_at_a_terminal_is_left_to_the_command(user):
    user.write("m.yaml", "run: 'true'")
    ready = user.folder / "ready"
    script = f"trap 'sleep 0.5; exit 9' INT; touch {ready}; sleep 300"
    command = [COMMAND, "matrix", "shell", "m.yaml", "--engine", "local", "--", "bash", "-c", script]
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        process = subprocess.Popen(command, cwd=user.folder, stdin=stdin, start_new_session=True)
        wait_until(ready.exists)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(200) == 9
