"""The same repro gets the same judgement from `matrix run`, `matrix bisect` and `diagnose`, on both engines."""

import json
import subprocess

import pytest
import yaml

from tests.e2e.test_diagnose import WORKS, arguments
from tests.e2e.test_tracer import SOURCE
from tests.support.command import stretch

IS_NEW = '[ "$MODE" = new ]'
JUNIT = f"""f=; if {IS_NEW}; then f='<failure message="KeyError: 1"/>'; fi
echo "<testsuite><testcase classname='a' name='b'>$f</testcase></testsuite>" > out.xml"""
# name: (repro, the outcome with MODE=new). With MODE=old, each passes.
REPROS = {
    "tracer": (f"if {IS_NEW}; then ./traces-itself; fi", "pass"),
    "sanitizer": (f"if {IS_NEW}; then ./asan overflow; else ./asan fine; fi", "fail"),
    "hidden-crash": (f"if {IS_NEW}; then sh -c 'kill -SEGV $$' || true; fi", "crash"),
    "timeout": (f"if {IS_NEW}; then sleep 60; fi", "timeout"),
}
# They need keys of a recipe, which only `matrix run --diagnose` can have.
RECIPES = {
    "junit": {"junit": "out.xml", "run": JUNIT},
    "output": {"output": "^[[:digit:]]+$", "run": f"if {IS_NEW}; then echo none; else echo 12; fi"},
    "system": {"python": "system", "run": f"! {IS_NEW}"},
}
TRACES_ITSELF = """#include <stdio.h>
#include <sys/ptrace.h>
int main() { if (ptrace(PTRACE_TRACEME, 0, 0, 0)) { perror("ptrace"); return 1; } }
"""
# Each attempt on Docker takes most of a second, so those cases are in the slow tier.
ENGINES = ["local", pytest.param("docker", marks=pytest.mark.slow)]


def compile_programs(user):
    user.write("a.c", SOURCE)
    user.write("t.c", TRACES_ITSELF)
    command = "cc -fsanitize=address -static-libasan -static-libgcc a.c -o asan && cc t.c -o traces-itself"
    subprocess.run(command, shell=True, cwd=user.folder, check=True)


def judge_by_matrix(user, keys):
    """Return the outcome that `matrix run` gives to MODE=new, once `matrix bisect` is seen to agree."""
    matrix = yaml.safe_dump(keys | {"axes": {"mode": {"env": "MODE", "values": ["old", "new"]}}})
    outcomes = user.run(matrix, "--repeat", 1).outcomes
    found = user("matrix", "bisect", "m.yaml", "--axis", "mode", "--engine", user.engine, "--json").json
    assert (outcomes["mode=old"], found["after"]) == ("pass", None if outcomes["mode=new"] == "pass" else "new")
    return outcomes["mode=new"]


IN_DEFAULT_TIER = {("local", "hidden-crash"), ("local", "tracer")}


@pytest.mark.parametrize(
    ("anywhere", "name"),
    [
        pytest.param(engine, name, marks=[pytest.mark.slow] * ((engine, name) not in IN_DEFAULT_TIER))
        for engine in ("local", "docker")
        for name in REPROS
    ],
    indirect=["anywhere"],
)
def test_a_command(anywhere, index, name):
    command, outcome = REPROS[name]
    compile_programs(anywhere)
    timeout = f"{stretch(0.5)}s" if name == "timeout" else "300s"
    keys = {"files": ["asan", "traces-itself"], "timeout": timeout, "run": command}
    assert judge_by_matrix(anywhere, keys) == outcome

    index.publish("lib", "1.0")
    anywhere.write("same.txt", "lib==1.0")
    options = ("--good-env", "MODE=old", "--bad-env", "MODE=new", "--timeout", timeout)
    done = anywhere(*arguments(anywhere, "same.txt", "same.txt", *options, command=[command]), PIP_INDEX_URL=index.url)
    names = [change["name"] for cause in done.json["causes"] for change in cause["changes"]]
    assert (done.json["verdict"], names) == (("same", []) if outcome == "pass" else ("found", ["MODE"]))
    assert f"bad  {outcome}" in done.err


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "junit")) for name in RECIPES])
@pytest.mark.parametrize("anywhere", ENGINES, indirect=True)
def test_a_recipe(anywhere, index, name):
    keys = RECIPES[name] | ({"apt": ["python3"]} if name == "system" and anywhere.engine == "docker" else {})
    assert judge_by_matrix(anywhere, keys) == "fail"

    run = f"MODE=$(python -c 'import lib; print(lib.mode)')\n{keys['run']}"
    matrix = json.dumps(keys | {"name": "nightly", "pip": ["lib", "other"], "run": run})
    for version, mode in (("1.0", "old"), ("1.1", "new")):
        index.publish("lib", version, f"mode = {mode!r}")
        index.publish("other", version, WORKS)
        done = anywhere.run(matrix, "--refresh", "--diagnose", "--repeat", 1, PIP_INDEX_URL=index.url)
    [change] = done.json["changes"]
    assert [each["name"] for cause in change["causes"] for each in cause["changes"]] == ["lib"], done.err
