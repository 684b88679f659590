"""Real broken environments, each with its measured answer. `broken/try` builds one, diagnoses it, and runs the fix."""

import ctypes.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doctor.pair import PLACES

pytestmark = pytest.mark.slow

BROKEN = Path(__file__).with_name("broken")
CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(BROKEN.glob("*/truth.json"))}


@pytest.mark.parametrize("place", ["overlays", "no namespaces"])
@pytest.mark.parametrize(
    ("mode", "name"),
    [*(("one", name) for name in CASES), *(("two", name) for name, truth in CASES.items() if truth.get("sides", True))],
)
def test_a_case_is_right(mode, name, place):
    if "conda" in name and not shutil.which("micromamba"):
        pytest.skip("there is no micromamba")
    if "zbar" in name and ctypes.util.find_library("zbar"):
        pytest.skip("this machine has libzbar")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [*PLACES[place], sys.executable, BROKEN / "try", mode, BROKEN / name]
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=1500)
    assert done.stdout.splitlines()[:1] == [f"{name}: right"], done.stderr
