"""`diagnose` on real packages. Each folder in pairs/ has two listings, a repro and the truth.

The truth was measured without envdoctor. `causes` maps each change to the first bad releases that are true; the `why`
is model-labelled.
"""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PAIRS = Path(__file__).with_name("pairs")


@pytest.mark.parametrize("name", sorted(path.name for path in PAIRS.iterdir()))
def test_a_pair_gives_exactly_its_causes(anywhere, name):
    shutil.copytree(PAIRS / name, anywhere.folder, dirs_exist_ok=True)
    truth = json.loads((PAIRS / name / "truth.json").read_text())
    sides = [
        word for end in ("good", "bad") for word in (f"--{end}", f"{end}.txt", f"--{end}-python", truth["python"][end])
    ]
    done = anywhere("diagnose", *sides, "--engine", anywhere.engine, "--json", "--", "python", "repro.py")
    assert done.code == 0, done.err

    causes = done.json["causes"]
    found = sorted(
        ({change["name"]: change["first_bad"] for change in cause["changes"]} for cause in causes), key=sorted
    )
    expected = sorted(truth["causes"], key=sorted)
    assert list(map(sorted, found)) == list(map(sorted, expected))
    for cause, releases in zip(found, expected, strict=True):
        assert all(cause[package] in releases[package] for package in cause)
    assert all(cause["breaks_good"] and cause["fixes_bad"] for cause in causes)

    guard = anywhere("matrix", "run", "reports/diagnosis/matrix.yaml", "--engine", anywhere.engine, "--json")
    assert guard.code == 0, guard.err
    assert set(guard.outcomes.values()) == {"pass", "fail"}
