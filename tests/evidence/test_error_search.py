from pathlib import Path

import pytest

from envdoctor.evidence.logs.error_search import find_run_error, summarize_build_log
from envdoctor.evidence.signatures import split_lines
from tests.evidence.programs import classify_cpp, classify_python, classify_script, run_script

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("#warning error ahead\nint main() { return lamp + bulb; }", "a.cpp:2:21: error: 'lamp' was not declared"),
        ("#include <lamp/bulb.h>", "a.cpp:1:10: fatal error: lamp/bulb.h: No such file or directory"),
        ("int lamp(); int main() { return lamp(); }", "undefined reference to `lamp()'"),
    ],
)
def test_the_first_error_of_a_real_build(source, line):
    files = {"src/a.cpp": source, "Makefile": "all:\n\tg++ -fdiagnostics-color=always src/a.cpp"}
    assert summarize_build_log(run_script("LC_ALL=C make", files).output).startswith(line)


def test_what_an_installer_says():
    conflict = summarize_build_log((SAMPLES / "uv-conflict.txt").read_text())
    assert conflict.startswith("Because jinja2==3.0.3 depends on markupsafe>=2.0")
    assert conflict.endswith("your requirements are unsatisfiable.")
    assert (
        summarize_build_log((SAMPLES / "uv-build.txt").read_text())
        == "ModuleNotFoundError: No module named 'setuptools'"
    )


TRAINING = """Failed to load any lstm-specific dictionaries for lang eng!!
Loaded file x.lstm, unpacking...
Error, x.lstm is an integer (fast) model, cannot continue training
Failed to continue from: x.lstm
make: *** [Makefile:12: training] Error 1
"""


@pytest.mark.parametrize(
    ("log", "line"),
    [
        (TRAINING, "Error, x.lstm is an integer (fast) model, cannot continue training"),
        ("Reading package lists...\nE: Unable to locate package lamp\n", "E: Unable to locate package lamp"),
        (
            "thread 'main' panicked at a.rs:2:5:\nno lamp\nnote: run with…",
            "panicked at a.rs:2: no lamp",
        ),
        ("a.py:1: RuntimeWarning: invalid value\n  x = log(-1)\nNONFINITE\n", "NONFINITE"),
        ("\x1b[31mfatal:\x00 no lamp\x1b[0m\r\n", "fatal: no lamp"),
        ("NONFINITE\n2026-01-01 10:00:00.1: W loader.cc:64] Could not load cudart\n", "NONFINITE"),
        ('a.js:2\nthrow new Error("x")\n^\n\nError: x\n    at f (a.js:2:7)\n\nNode.js v20.1.0\n', "Error: x"),
        (" \n\n", ""),
    ],
)
def test_the_line_that_explains_the_failure(log, line):
    assert summarize_build_log(log) == line


@pytest.mark.parametrize("filler", ["a", "a/", " ", "1:", "(", "a.", "'", "error: ", 'File "', "\n  "])
def test_a_hostile_log_gives_one_short_line(filler):
    line = summarize_build_log("error " + filler * 200_000)
    assert line.startswith("error")
    assert len(line) <= 300


CHILD = "import subprocess, sys\nsubprocess.run({}, check=True)"


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        ("assert 1 == 2", "AssertionError at repro.py:1: assert 1 == 2"),
        ("try: {}['k']\nexcept KeyError: raise ValueError('no lamp')", "ValueError: no lamp"),
        ("def f(:", "SyntaxError: invalid syntax"),
        ("try: {}['lamp']\nexcept KeyError as e: raise ExceptionGroup('all', [e]) from None", "KeyError: 'lamp'"),
        ("class A:\n  def __del__(self): 1 / 0\na = A()\nraise KeyError('lamp')", "KeyError: 'lamp'"),
        (CHILD.format("[sys.executable, '-c', 'import lamp']"), "ModuleNotFoundError: No module named 'lamp'"),
        (CHILD.format("['cat', 'lamp']"), "cat: lamp: No such file or directory"),
        ("import warnings; warnings.warn('an error, later'); print('NONFINITE'); exit(3)", "Exit 3: NONFINITE"),
    ],
)
def test_python_failures(source, summary):
    assert classify_python(source).summary == summary


def test_a_failed_test_is_named():
    found = classify_script(
        "echo could not load a plugin >&2; PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q",
        {"test_a.py": "def test_lamp():\n  assert 1 == 2"},
    )
    assert found.summary == "test_a.py::test_lamp failed: assert 1 == 2"


def test_undefined_behaviour():
    source = "int main(int n, char **) { int big = 2147483647; return big + n; }"
    found = classify_cpp(source, "-fsanitize=undefined -fno-sanitize-recover=all")
    assert "runtime error: signed integer overflow" in found.summary


def test_a_notebook_is_summed_up_by_its_cells_error():
    error = find_run_error(split_lines((SAMPLES / "jupyter-execute.txt").read_text()))
    assert error.text == "AttributeError: module 'json' has no attribute 'nothing'"
