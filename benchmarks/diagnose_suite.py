"""What the diagnosis of a lock file's update costs, beside one run of a test suite that takes a minute."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import ENVDOCTOR, Row, seconds
from uv import find_uv_bin

_PROJECT = """
[project]
name = "app"
version = "1"
requires-python = ">=3.11"
dependencies = ["flask==2.2.2", "requests", "rich", "pytest"]
"""
_SLOW_TESTS = "import time, pytest\n@pytest.mark.parametrize('n', range(20))\ndef test(n): time.sleep(0.1)\n"
_FAILING_TEST = "def test_app():\n    import flask\n"


def rows() -> list[Row]:
    """Return this benchmark's rows of the table."""
    with tempfile.TemporaryDirectory() as name:
        run = partial(subprocess.run, cwd=name, check=True, capture_output=True)
        Path(name, "pyproject.toml").write_text(_PROJECT)
        Path(name, "test_app.py").write_text(_FAILING_TEST)
        for number in range(30):
            Path(name, f"test_{number}.py").write_text(_SLOW_TESTS)
        run([find_uv_bin(), "sync", "--python", sys.executable, "--exclude-newer", "2023-06-01"])
        run(["git", "init"])
        run(["git", "add", "uv.lock"])
        run(["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@invalid", "commit", "--message", "Lock"])
        suite = seconds(partial(run, [".venv/bin/pytest"]))
        run([find_uv_bin(), "lock", "--upgrade", "--exclude-newer", "2025-06-01"])
        answers = []
        # One job, so that runs in parallel hide nothing.
        command = [ENVDOCTOR, "diagnose", "--good", "git:HEAD", "--jobs", "1", "--json", "--", "pytest"]
        ours = seconds(lambda: answers.append(json.loads(run(command).stdout)))
    [answer] = answers
    assert answer["fix_tested"] and answer["causes"][0]["changes"][0]["name"] == "werkzeug"
    work = (
        f"diagnose, a lock's update of {answer['differences']} packages: {answer['runs']} runs; the peer is the suite"
    )
    return [(work, ours, suite, "at most 4 times the peer")]
