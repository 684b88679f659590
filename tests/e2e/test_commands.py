"""Usage, output streams, bisection and the Python API."""

import os
import pty
import subprocess
import sys
import uuid

import pytest

import envdoctor
from tests.support.command import COMMAND


def test_help_imports_nothing_heavy():
    code = "import sys; from envdoctor.cli.main import build_parser; build_parser(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"yaml", "jinja2", "docker", "rattler", "rich", "requests", "msgspec"}


def test_completion_completes(user):
    script = user("completion", "bash").out
    trial = 'COMP_WORDS=(envdoctor matrix run --res); COMP_CWORD=3; _shtab_envdoctor; echo "${COMPREPLY[@]}"'
    assert subprocess.run(["bash", "-c", f"{script}\n{trial}"], capture_output=True, text=True).stdout == "--resume\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bad.yaml", "m.yaml"], 'bad.yaml:1:1: unknown key "rnu"'),
        (["tesserakt.yaml"], 'Did you mean "tesseract.yaml"?'),
        (["m.yaml", "--only", "b=1"], 'unknown axis "b"'),
        (["m.yaml", "--only", "a>5"], "no cell is left"),
        (["m.yaml", "--shard", "3/2"], "I from 1 to N"),
        (["m.yaml", "--jobs", "0"], "1 or more"),
        (["m.yaml", "m.yaml"], 'are named "m"'),
        (["m.yaml", "--out", "m.yaml"], "Choose another folder"),
    ],
)
def test_bad_usage_builds_nothing(user, arguments, message):
    user.write("m.yaml", "run: 'true'\naxes: {a: [1]}")
    user.write("bad.yaml", "rnu: 'true'")
    done = user("matrix", "run", *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert not (user.folder / "reports").exists()


def test_the_grid_goes_to_stdout_in_any_locale_and_progress_to_stderr(user):
    user.write("é.yaml", "title: Café\nrun: test {{ a }} = 1\naxes: {a: [1, 2]}")
    options = ("--engine", "local", "--junit", "out/j.xml", "--markdown", "out/m.md")
    done = user("matrix", "run", "é.yaml", *options, PYTHONIOENCODING="ascii")
    assert done.code == 1
    assert "Fails when a is 2" in done.out
    assert "[2/2]" in done.err
    assert "\x1b" not in done.out + done.err
    assert "<failure" in (user.folder / "out/j.xml").read_text()
    assert "Café" in (user.folder / "out/m.md").read_text()


def test_a_terminal_gets_live_progress(user):
    user.write("m.yaml", "run: sleep 1\naxes: {a: [slow]}")
    ours, theirs = pty.openpty()
    env = user.variables({"CI": None, "TERM": "xterm"})
    process = subprocess.Popen(
        [COMMAND, "matrix", "run", "m.yaml", "--engine", "local"],
        cwd=user.folder,
        env=env,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    seen = b""
    with pytest.raises(OSError, match="Input/output"):
        while True:
            seen += os.read(ours, 4096)
    assert process.wait() == 0
    assert b"0/1 m" in seen
    assert b" s  a=slow" in seen


@pytest.mark.slow
def test_bisect_steps_around_what_does_not_install(user, index):
    pkg = f"lamp{uuid.uuid4().hex[:8]}"
    for number in range(1, 26):
        index.publish(pkg, str(number), "assert False" * (number >= 18), requires=["absent"] * (number == 13))
    user.write(
        "m.yaml",
        f"python: 3.11\nrun: python -c 'import {pkg}'\naxes: {{v: {{pip: {pkg}, discover: {{}}}}, o: [a, b]}}",
    )
    bisect = ("matrix", "bisect", "m.yaml", "--axis", "v", "--engine", "local")
    user.env = {"PIP_INDEX_URL": index.url}
    assert "--only" in user(*bisect).err
    found = user(*bisect, "--only", "o=a", "--json").json
    assert (found["before"], found["after"], found["skipped"]) == ("17", "18", ["13"])
    assert found["runs"] <= 9
    assert user(*bisect, "--only", "o=a", "--only", "v<5").code == 1


@pytest.mark.slow
def test_bisect_finds_the_day_and_the_package(user, index):
    pkg = f"lamp{uuid.uuid4().hex[:8]}"
    index.publish(pkg, "1", uploaded="2023-01-01T00:00:00Z")
    index.publish(pkg, "2", "assert False", uploaded="2023-09-30T12:00:00Z")
    user.write(
        "m.yaml",
        f"python: 3.11\npip: {pkg}\nrun: python -c 'import {pkg}'\naxes: {{as_of: [2023-06-01, 2024-01-01]}}",
    )
    done = user("matrix", "bisect", "m.yaml", "--axis", "as_of", "--engine", "local", PIP_INDEX_URL=index.url)
    assert "between as_of 2023-09-29 and 2023-09-30" in done.out
    assert f"{pkg} 1 → 2" in done.out


def test_python_api(user):
    matrix = envdoctor.load(user.write("m.yaml", "run: test {{ a }} = 1\naxes: {a: [1, 2, 3]}"))
    results = envdoctor.run(matrix, out=user.folder / "site", engine="local", only=["a<3"])
    assert [cell.outcome for cell in results.cells] == [envdoctor.Outcome.PASS, envdoctor.Outcome.FAIL]
    assert envdoctor.read_results(user.folder / "site/m") == results
    with pytest.raises(envdoctor.EnvdoctorError, match="No matrix file"):
        envdoctor.load(user.folder / "absent.yaml")


def test_threads_can_look_for_uv_at_once():
    program = """
import sys, sysconfig, time, envdoctor, uv
from concurrent.futures import ThreadPoolExecutor
# Loading the variables is made slow, as a busy machine would make it.
sys.addaudithook(lambda event, args: event == "import" and "sysconfigdata" in args[0] and time.sleep(0.2))
with ThreadPoolExecutor(4) as pool:
    print(len(set(pool.map(lambda _: uv.find_uv_bin(), range(4)))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
