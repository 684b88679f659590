"""`diagnose` on real packages. Each folder in pairs/ has two listings, a repro and the truth.

The truth was measured without envdoctor. `causes` maps each change to the first bad releases that are true; the `why`
is model-labelled.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PAIRS = Path(__file__).with_name("pairs")


def list_first_bad(done):
    assert done.code == 0, done.err
    causes = [{change["name"]: change["first_bad"] for change in cause["changes"]} for cause in done.json["causes"]]
    return sorted(causes, key=sorted)


@pytest.mark.parametrize("name", sorted(path.name for path in PAIRS.iterdir()))
def test_a_pair_gives_exactly_its_causes(anywhere, name):
    shutil.copytree(PAIRS / name, anywhere.folder, dirs_exist_ok=True)
    truth = json.loads((PAIRS / name / "truth.json").read_text())
    sides = [
        word for end in ("good", "bad") for word in (f"--{end}", f"{end}.txt", f"--{end}-python", truth["python"][end])
    ]
    done = anywhere("diagnose", *sides, "--engine", anywhere.engine, "--json", "--", "python", "repro.py")
    found = list_first_bad(done)
    expected = sorted(truth["causes"], key=sorted)
    assert list(map(sorted, found)) == list(map(sorted, expected))
    for cause, releases in zip(found, expected, strict=True):
        assert all(cause[package] in releases[package] for package in cause)
    assert all(cause["breaks_good"] and cause["fixes_bad"] for cause in done.json["causes"])

    guard = anywhere("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--engine", anywhere.engine, "--json")
    assert guard.code == 0, guard.err
    assert set(guard.outcomes.values()) == {"pass", "fail"}


def test_a_date_with_an_editable_project(anywhere):
    anywhere.write("pyproject.toml", '[project]\nname = "shop"\nversion = "1"\n')
    anywhere.write("src/shop/__init__.py", "import flask\n")
    venv = anywhere.folder / ".venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "flask==2.2.2", "-e", anywhere.folder], check=True)
    sides = ["--good", "2023-06-01", "--bad", ".venv"]
    done = anywhere("diagnose", *sides, "--engine", anywhere.engine, "--json", "--", "python", "-c", "import shop")
    assert list_first_bad(done) == [{"werkzeug": "3.0.0"}]


def test_conda_packages(anywhere):
    for end, werkzeug, click in (("good", "2.3.7", "8.1.3"), ("bad", "3.0.3", "8.1.7")):
        anywhere.write(f"{end}.yml", f"dependencies: [python=3.11, flask=2.2.2, werkzeug={werkzeug}, click={click}]")
    sides = ["--good", "good.yml", "--bad", "bad.yml"]
    done = anywhere("diagnose", *sides, "--engine", anywhere.engine, "--json", "--", "python", "-c", "import flask")
    assert done.code == 0, done.err
    [cause] = done.json["causes"]
    assert [(change["kind"], change["name"], change["last_good"]) for change in cause["changes"]] == [
        ("conda", "werkzeug", "2.3.8")
    ]


def test_a_python_takes_along_a_package_that_has_no_wheel_for_it(user):
    user.write("good.txt", "numpy==1.24.4\n")
    user.write("bad.txt", "numpy==1.26.4\n")
    sides = ["--good", "good.txt", "--bad", "bad.txt", "--good-python", "3.11", "--bad-python", "3.12"]
    done = user("diagnose", *sides, "--engine", "local", "--json", "--", "python", "-c", "import numpy, imp")
    assert list_first_bad(done) == [{"python": "3.12"}]
    assert done.json["causes"][0]["needs"] == ["numpy"]


def test_a_machine_setting_between_two_snapshots(anywhere):
    shutil.copy(PAIRS.with_name("cases") / "shm-sigbus/repro.py", anywhere.folder)
    for end, shm, umask in (("good", "256M", "022"), ("bad", "64M", "077")):
        snapshot = {"envdoctor_snapshot": 1, "python": "3.11", "machine": {"shm": shm, "umask": umask}}
        anywhere.write(f"{end}.json", json.dumps(snapshot))
    sides = ["--good", "good.json", "--bad", "bad.json"]
    done = anywhere("diagnose", *sides, "--engine", anywhere.engine, "--json", "--", "python", "repro.py")
    assert list_first_bad(done) == [{"shm": None}]
    guard = anywhere("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--engine", anywhere.engine, "--json")
    assert (guard.code, guard.outcomes) == (0, {"shm=256M": "pass", "shm=64M": "crash"})


def test_the_manuals_diagnosis(user):
    shutil.copytree(PAIRS / "flask-drift", user.folder, dirs_exist_ok=True)
    manual = (PAIRS.parents[2] / "docs/diagnose.md").read_text()
    command, *shown = manual.split("```console\n$ envdoctor ")[1].split("```")[0].splitlines()
    name, *words = command.split()
    printed = user(name, "--engine", "local", *words).out.splitlines()
    assert [line for line in shown if line not in printed] == []
