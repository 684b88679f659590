"""The line that summarizes a failure of real Python and real pytest."""

import pytest

from tests.evidence.programs import classify_python, classify_script

SURVIVED = "import logging, sys\ntry: {{}}['k']\nexcept KeyError: logging.exception('no cache')\n{}"
PRINTED = "import sys, traceback\ntry: {{}}['k']\nexcept KeyError: traceback.print_exc()\nsys.exit({!r})"
CAUGHT = """import logging, sys
logging.basicConfig(format='%(message)s')
def load():
  try: raise OSError({!r})
  except OSError: logging.exception('no cache')
load()
sys.exit({!r})"""
AT_EXIT = "import atexit, sys\natexit.register(print, {!r}, file=sys.stderr)\n{{}}['k']"
CHAINED = "def test_a():\n  print('E   noise')\n  try: {}['k']\n  except KeyError: raise ValueError('real reason')\n"
FIXTURE = "import pytest\n@pytest.fixture\ndef f(): raise OSError('\\nno lamp')\ndef test_a(f): pass"
POOL = """
import concurrent.futures, multiprocessing
def one(x): assert x == 0
def other(x): assert x < 0
work = {}
with {}(1) as p: list(p.map(work, [1]))
"""


def classify_pytest(source, options="", name="test_a.py"):
    script = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q {options}"
    return classify_script(script, {name: source})


@pytest.mark.integration
def test_collection_errors_are_told_apart():
    found = [classify_pytest(source) for source in ("import lamp", "import bulb", "from os import lamp", "def f(:")]
    assert [one.summary.partition(" (")[0] for one in found] == [
        "ModuleNotFoundError: No module named 'lamp'",
        "ModuleNotFoundError: No module named 'bulb'",
        "ImportError: cannot import name 'lamp' from 'os'",
        "SyntaxError: invalid syntax",
    ]
    assert len({one.signature for one in found}) == 4
    assert classify_pytest("import lamp", name="conftest.py").signature == found[0].signature


@pytest.mark.integration
@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (CHAINED + "def test_b(): 1 / 0", "", "ValueError: real reason"),
        (CHAINED.replace("E   ", "") + "def test_b(): 1 / 0", "--tb=native", "ValueError: real reason"),
        (CHAINED, "--tb=short --color=yes", "ValueError: real reason"),
        (FIXTURE, "", "OSError: no lamp"),
        (
            "def test_a(): from pytest import a",
            "",
            "ImportError: cannot import name 'a' from 'pytest' (pytest/__init__.py)",
        ),
        (FIXTURE + "\ndel test_a\ndef test_0(f): pass\ndef test_a(): raise KeyError(1)", "", "KeyError: 1"),
    ],
)
def test_the_exception_that_ended_a_test(source, options, reason):
    assert classify_pytest(source, options).summary == f"test_a.py::test_a failed: {reason}"


@pytest.mark.parametrize(
    ("source", "summary"),
    [
        (SURVIVED.format("sys.exit('error: model file is corrupt')"), "error: model file is corrupt"),
        (SURVIVED.format("sys.exit('model file is corrupt')"), "model file is corrupt"),
        (SURVIVED.format("sys.exit(1)"), "KeyError: 'k'"),
        (SURVIVED.format("print('loading the model'); sys.exit(1)"), "KeyError: 'k'"),
        (PRINTED.format("model file is corrupt"), "model file is corrupt"),
        (CAUGHT.format("no lamp", "the model has 3 layers"), "the model has 3 layers"),
        (CAUGHT.format("no lamp\nin this room", 1), "OSError: no lamp"),
        (AT_EXIT.format("saved 3 files"), "KeyError: 'k'"),
        (AT_EXIT.format("cleaning up: no files left"), "KeyError: 'k'"),
        ("raise ValueError('no lamp\\nthe bulb is missing')", "ValueError: no lamp"),
        (SURVIVED.format("sys.exit('error: the import check failed')"), "KeyError: 'k'"),
        ("raise ValueError('no lamp\\nOriginal error was: no bulb')", "ValueError: no lamp"),
        ("raise ValueError('\\n\\n=====\\n  no lamp\\nerror: more')", "ValueError: no lamp"),
        ("raise ValueError('')", "ValueError at repro.py:1: raise ValueError('')"),
    ],
)
def test_the_error_that_ended_a_program(source, summary):
    assert classify_python(source).summary == summary


def test_a_wrapper_does_not_replace_the_exception():
    script = "python -c '{}[1]' || { echo could not run the check >&2; exit 1; }"
    assert classify_script(script).summary == "KeyError: 1"


@pytest.mark.integration
@pytest.mark.parametrize("pool", ["multiprocessing.Pool", "concurrent.futures.ProcessPoolExecutor"])
def test_a_worker_fails_at_its_own_line(pool):
    start = "import multiprocessing; multiprocessing.set_start_method('fork')"
    one, other = (classify_python(start + POOL.format(work, pool)) for work in ("one", "other"))
    assert one.summary == "AssertionError at repro.py:3: def one(x): assert x == 0"
    assert other.summary == "AssertionError at repro.py:4: def other(x): assert x < 0"
    assert one.signature != other.signature
