"""`matrix init .` and `matrix run` in the source archives of real libraries, checked against plain uv and pytest."""

import hashlib
import io
import subprocess
import tarfile

import pytest
from uv import find_uv_bin

from envdoctor.packages.network import fetch
from envdoctor.packages.pip.index import list_files
from envdoctor.packages.pip.settings import read_indexes
from tests.support.command import User

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

# The archive's SHA-256, the Pythons that it declares first and last, and what its tests need.
PROJECTS = {
    "flask-login": (
        "5e23d14a607ef12806c699590b89d0f0e0d67baeec599d75947bf9c147330333",
        ["3.7", "3.11"],
        ["pytest<=7.4.3", "asgiref", "blinker", "semantic-version", "setuptools"],
    ),
    "flask-cors": (
        "5aadb4b950c4e93745034594d9f3ea6591f734bb3662e16e255ffbf5e89c88ef",
        ["3.8", "3.12"],
        ["pytest", "packaging"],
    ),
    "requests-file": ("0f549a3f3b0699415ac04d167e9cb39bccfb730cb832b4d20be3d9867356e658", ["3.12"], ["pytest"]),
}


def unpack(name, sha256, folder):
    indexes = read_indexes(())
    [file] = [file for file in list_files(indexes, indexes.default, name) if file.digests.get("sha256") == sha256]
    content = fetch(file.url).content
    assert hashlib.sha256(content).hexdigest() == sha256
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


def run_by_hand(user, project, python, resolution, tools, pins=()):
    """Return the outcome of the suite in a virtual environment. envdoctor supplies only the interpreter."""
    cell = user.run(f"python: {python}\nrun: command -v python").cell
    venv = user.folder / "venv"
    subprocess.run([find_uv_bin(), "venv", "-q", "--clear", "-p", user.log(cell).strip(), venv], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "-p", venv]
    if subprocess.run([*install, "--resolution", resolution, ".", *pins], cwd=project).returncode:
        return "uninstallable"
    subprocess.run([*install, *tools], check=True)
    return "fail" if subprocess.run([venv / "bin/pytest", "-q", "--tb=line"], cwd=project).returncode else "pass"


@pytest.mark.parametrize("name", PROJECTS)
def test_the_first_matrix_of_a_library_is_true(name, user):
    sha256, pythons, tools = PROJECTS[name]
    maintainer = User(unpack(name, sha256, user.folder / "unpacked"))
    assert maintainer("matrix", "init", ".").code == 0
    done = maintainer("matrix", "run", "--engine", "local", "--json", timeout=3000)
    assert done.json["axes"] == {"python": pythons, "resolution": ["lowest-direct", "highest"]}

    project = unpack(name, sha256, user.folder / "by-hand")
    for cell in done.cells.values():
        assert cell["outcome"] == run_by_hand(user, project, *cell["values"].values(), tools), cell["id"]

    searched = [cell for cell in done.cells.values() if cell["floors"]]
    assert searched, "each of these libraries has a floor that is too low"
    for cell in searched:
        works = {floor["name"]: floor["works"] for floor in cell["floors"]}
        trials = [(works, True), *((works | {floor["name"]: floor["fails"]}, False) for floor in cell["floors"])]
        for versions, passes in trials:
            pins = [f"{package}=={version}" for package, version in versions.items() if version]
            assert (run_by_hand(user, project, *cell["values"].values(), tools, pins) == "pass") is passes, pins
