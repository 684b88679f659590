"""Small programs that are broken on purpose, judged alike by both engines."""

import os
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.command import User

DAEMON = f"sleep 600.{uuid.uuid4().int % 10**9}"
LAUNCHER = 'python -c \'import subprocess; subprocess.run(["./broken", "segv"])\''
# A process inherits its parent's peak memory, and pytest's can be large, so a small process starts the command.
MEASURE = """
import os, sys
pid, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss << 10, pid)
"""
# name: (recipe keys, outcome, signal)
CASES = {
    "healthy": ({"run": "./broken not"}, "pass", None),
    "exit-139": ({"run": "exit 139"}, "fail", None),
    "direct": ({"run": "./broken segv"}, "crash", "SIGSEGV"),
    "or-true": ({"run": "./broken segv || true"}, "crash", "SIGSEGV"),
    "pipe": ({"run": "sh -c './broken segv | cat'"}, "crash", "SIGSEGV"),
    "launcher": ({"run": LAUNCHER, "python": "3.11"}, "crash", "SIGSEGV"),
    "thread": ({"run": "./broken thread"}, "crash", "SIGSEGV"),
    "overflow": ({"run": "./broken overflow"}, "crash", "SIGSEGV"),
    "abort": ({"run": "./broken abort"}, "crash", "SIGABRT"),
    "python": ({"run": "python -c 'import ctypes; ctypes.string_at(0)'", "python": "3.11"}, "crash", "SIGSEGV"),
    "untraced": ({"run": "./broken segv", "trace": False}, "crash", "SIGSEGV"),
    "ignored": ({"run": "./broken segv || true", "ignore_crashes": "broken"}, "pass", None),
    "handled": ({"run": "./broken handled"}, "pass", None),
    "daemon": ({"run": f"setsid {DAEMON} &", "timeout": 60}, "pass", None),
    "stopped": ({"run": "sleep 0.3 & kill -STOP $!; sleep 0.5; kill -CONT $!; wait $!"}, "pass", None),
    "stubborn": ({"run": "trap '' TERM INT; while :; do sleep 0.1; done", "timeout": 1}, "timeout", None),
    "hog": ({"run": "./broken hog || true", "memory": "64M"}, "oom", None),
    "frugal": ({"run": "./broken not", "memory": "64M"}, "pass", None),
    "killed": ({"run": "kill -KILL $$", "memory": "64M"}, "fail", None),
    "no-build": ({"run": "true", "build": "echo 'x.c:1:1: error: no' >&2; false"}, "build-failed", None),
    "built": ({"run": "test -f made", "build": "touch made"}, "pass", None),
    "no-setup": ({"run": "true", "setup": "echo cannot >&2; false"}, "uninstallable", None),
    "no-file": (
        {"run": "true", "files": {"x": {"url": "http://127.0.0.1:9/x", "sha256": "1" * 64}}},
        "unavailable",
        None,
    ),
    "output": ({"run": "echo a; echo fine >&2", "output": "^fine$"}, "pass", None),
    "no-output": ({"run": "echo not fine", "output": "^fine$"}, "fail", None),
    "posix": ({"run": "echo héllo", "output": "^[[:alpha:]]+$"}, "pass", None),
    "colour": ({"run": r"printf 'RESULT \e[1;32mok\e(B\e[m\n'", "output": "^RESULT ok$"}, "pass", None),
    "tee": ({"run": "exec > >(tee log) 2>&1; echo RESULT ok", "output": "RESULT ok", "repeat": 5}, "pass", None),
    "long": ({"run": "x=1\n" * 40_000 + "if read -r; then exit 1; fi; echo $x", "output": "^1$"}, "pass", None),
    "no-network": ({"run": "echo 'connect: Network is unreachable' >&2; false"}, "fail", None),
    "crlf": ({"run": r"printf 'if :; then\r\n  :\r\nfi\r\n' >a.sh; bash a.sh"}, "fail", None),
    "flood": (
        {"run": "head -c 150M /dev/zero; printf '\\nneedle\\n'; head -c 150M /dev/zero", "output": "^needle$"},
        "pass",
        None,
    ),
    "binary": ({"run": "head -c 2M /dev/urandom; false"}, "fail", None),
    "sigpipe": ({"run": "yes | head -n 1"}, "fail", None),
    "fresh": ({"run": "test ! -e x -a ! -e ~/x; touch x ~/x; ! read -r", "repeat": 2}, "pass", None),
    "clean-env": ({"run": 'test -z "${LEAK-}" -a "$SET" = "a b"', "env": {"SET": "a b"}}, "pass", None),
    "offline": ({"run": "test $(grep -c : /proc/net/route) = 0 -a $(wc -l < /proc/net/route) -le 1"}, "pass", None),
    "loopback": ({"run": "(: </dev/tcp/localhost/1) 2>said || grep 'Connection refused' said"}, "pass", None),
}


@pytest.fixture(scope="module", params=["local", "docker"])
def measured(request, tmp_path_factory):
    if request.param == "docker":
        request.getfixturevalue("docker_client")
    user = User(tmp_path_factory.mktemp("outcomes"), engine=request.param)
    source = Path(__file__).parent / "programs/broken.c"
    subprocess.run(["cc", "-O0", "-w", "-pthread", source, "-o", user.folder / "broken"], check=True)
    values = {name: keys for name, (keys, *_) in CASES.items()}
    user.write("m.yaml", yaml.safe_dump({"files": "broken", "axes": {"case": {"values": values}}}))
    launcher = [sys.executable, "-c", MEASURE]
    process = user.start("matrix", "run", "m.yaml", "--engine", user.engine, "--repeat", 1, through=launcher, LEAK="1")
    code, peak_memory, pid = map(int, process.communicate()[0].splitlines()[-1].split())
    cells = {cell["values"]["case"]: cell for cell in user.results()["cells"]}
    return user, cells, code, peak_memory, pid


def test_broken_programs(measured, request):
    user, cells, code, peak_memory, pid = measured
    assert {name: (cell["outcome"], cell["signal"]) for name, cell in cells.items()} == {
        name: (outcome, signal) for name, (_, outcome, signal) in CASES.items()
    }
    assert code == 1

    hidden = [cells[name] for name in ("direct", "or-true", "pipe", "launcher", "thread")]
    assert {(cell["process"], cell["frames"][0]) for cell in hidden} == {("broken", "write_through_null")}
    assert len({cell["signature"] for cell in hidden}) == 1
    assert [cell["attempts"][0]["exit"] for cell in hidden[:2]] == [139, 0]
    assert (cells["abort"]["frames"][0], cells["overflow"]["frames"][0]) == ("give_up", "recurse")
    assert any("string_at" in frame for frame in cells["python"]["python_frames"])

    assert [name for name, cell in cells.items() if cell["flaky"]] == []
    assert "SIGPIPE" in cells["sigpipe"]["summary"]
    assert "envdoctor cut off the network" in cells["no-network"]["summary"]
    assert "CRLF" in cells["crlf"]["summary"]
    assert "cannot" in cells["no-setup"]["summary"]

    assert 1 << 20 < len(user.log(cells["flood"])) < (1 << 20) + 100
    assert peak_memory < 280 << 20

    assert not [p for p in psutil.process_iter(["cmdline"]) if " ".join(p.info["cmdline"] or ()) == DAEMON]
    if user.engine == "docker":
        owners = [
            c["Labels"].get("envdoctor.owner", "")
            for c in request.getfixturevalue("docker_client").api.containers(all=True)
        ]
        assert not [owner for owner in owners if f":{pid}:" in owner]


def test_a_crash_in_some_attempts_is_flaky(user):
    """It has a matrix of its own, since a flaky cell makes the others run many times."""
    cell = user.run("run: (( RANDOM % 2 )) || kill -SEGV $$\nrepeat: 30").cell
    assert (cell["outcome"], cell["signal"], cell["flaky"]) == ("crash", "SIGSEGV", True)


def test_a_probe_that_contradicts_the_label_is_an_error(user):
    done = user.run("""
        run: "true"
        axes:
          tool:
            probe: {run: "echo tool 7.3.0", match: 'tool (\\S+)'}
            values: [7, 7.3, 9]
    """)
    assert done.outcomes == {"tool=7": "error", "tool=7.3": "pass", "tool=9": "error"}
    assert done.cells["tool=7.3"]["readings"] == {"tool": "7.3.0"}
    assert "reads 7.3.0" in done.cells["tool=9"]["summary"]
    assert done.code == 3


def test_a_slow_output_pattern_is_an_error_not_a_fail(user):
    done = user.run("run: printf 'a%.0s' {1..60}; echo b\noutput: ^(a+)+$")
    assert (done.cell["outcome"], done.code) == ("error", 3)
    assert "2 s" in done.cell["summary"]


@pytest.mark.parametrize(
    ("expect", "code"),
    [
        ("{outcome: fail}", 0),
        ("{outcome: fail, output: boom}", 0),
        ("{outcome: fail, output: other}", 1),
        ("{outcome: crash}", 1),
        ("{outcome: any}", 0),
    ],
)
def test_expectations_set_the_exit_code_and_never_the_outcome(user, expect, code):
    done = user.run(f"run: echo boom; false\nexpect: [{expect}]")
    assert (done.cell["outcome"], done.code) == ("fail", code)


def test_a_cell_that_needs_a_container_is_unavailable_without_one(user):
    matrix = "run: 'true'\naxes: {a: {values: {plain: , boxed: {apt: make}}}}"
    done = user.run(matrix)
    assert (done.outcomes, done.code) == ({"a=plain": "pass", "a=boxed": "unavailable"}, 0)
    assert "container engine for apt" in done.cells["a=boxed"]["summary"]
    assert done.err.count("not a sandbox") == 1
    assert user.run(matrix, "--strict").code == 3
    assert user.run(matrix, "--only", "a=boxed").code == 3


def test_queueing_for_a_processor_does_not_count_towards_the_timeout(user):
    """The repro needs 1.5 s of a processor that it shares with two others, which takes over 4 s."""
    user.write("work.py", "import time\nwhile time.process_time() < 1.5: pass")
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    spin = [*pinned, "timeout", "30", "sh", "-c", "while :; do :; done"]
    rivals = [subprocess.Popen(spin, start_new_session=True) for _ in range(2)]
    try:
        cell = user.run(f"files: work.py\nrun: {' '.join(pinned)} {sys.executable} work.py\ntimeout: 4").cell
    finally:
        for rival in rivals:
            rival.terminate()
            rival.wait()
    seconds = cell["attempts"][0]["seconds"]
    assert seconds > 4
    # A machine that is busier still may use up all three timeouts.
    assert cell["outcome"] == "pass" or seconds > 10


def test_an_axis_may_be_called_cell(user):
    done = user.run("run: test {{ cell }} = 1\naxes: {cell: [1, 2]}")
    assert done.outcomes == {"cell=1": "pass", "cell=2": "fail"}
