"""Runs small broken programs under the real supervisor."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest

from envdoctor.evidence.classify import classify_run
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe

LIBRARIES = next((str(path.parent) for path in Path("/usr/lib").glob("*/libdw.so.1")), None)
needs_stacks = pytest.mark.skipif(LIBRARIES is None, reason="libdw is not installed")


def run_script(script, files=None, *, trace=True, timeout=60, pattern=None, before=""):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (files or {}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        request = {
            "steps": [{"script": script, "timeout": timeout, "trace": trace, "pattern": pattern}],
            "env": {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTHONFAULTHANDLER": "1"},
            "scratch": folder,
            "cwd": folder,
            "libraries": LIBRARIES,
        }
        command = [sys.executable, "-c", f"{before}\nfrom envdoctor.supervisor.main import serve; serve(once=True)"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as supervisor:
            print(json.dumps(request), file=supervisor.stdin, flush=True)
            return msgspec.convert(json.loads(supervisor.stdout.readline())["steps"][0], StepResult)


def classify_script(script, files=None, *, trace=True, timeout=60, **keys):
    recipe = Recipe(script, timeout=timeout, **keys)
    return classify_run(run_script(script, files, trace=trace, timeout=timeout, pattern=recipe.output), recipe)


def classify_python(source):
    return classify_script("python repro.py", {"repro.py": source})


def classify_cpp(source, flags="", run="./repro"):
    return classify_script(f"g++ -w {flags} repro.cpp -o repro; {run}", {"repro.cpp": source})
