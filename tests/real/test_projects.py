"""`matrix init .` and `matrix run` in the source archives of real libraries, checked against plain uv and pytest."""

import hashlib
import io
import os
import re
import subprocess
import tarfile
import tempfile

import pytest
from uv import find_uv_bin

from envdoctor.packages.network import fetch
from envdoctor.packages.pip.index import list_files
from envdoctor.packages.pip.settings import read_indexes
from tests.nightly.github import git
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
# The same, for libraries that are tested as a checkout whose tag is their version.
CHECKOUTS = {
    # setuptools with C, and no pyproject metadata
    "ciso8601": (
        "ec1616969aa46c51310b196022e5d3926f8d3fa52b80ec17f6b4133623bd5434",
        ["3.7", "3.13"],
        ["pytest", "pytz"],
    ),
    # setuptools with C, and tox-uv's lock runner
    "markupsafe": ("722695808f4b6457b320fdc131280796bdceb04ab50fe1795cd540799ebe1698", ["3.9", "3.14"], ["pytest"]),
    # setuptools-scm
    "pluggy": (
        "7dcc130b76258d33b90f61b658791dede3486c3e6bfb003ee5c9bfb396dd22f3",
        ["3.9", "3.13"],
        ["pytest", "pytest-benchmark"],
    ),
    # flit
    "itsdangerous": (
        "e0050c0b7da1eea53ffaf149c0cfbb5c6e2e2b69c4bef22c81fa6eb73e5f6173",
        ["3.8", "3.12"],
        ["pytest<=8.1.1", "freezegun"],
    ),
    # pdm-backend, with its version from git
    "findpython": ("8b31647c76352779a3c1a0806699b68e6a7bdc0b5c2ddd9af2a07a0d40c673dc", ["3.8", "3.13"], ["pytest"]),
    # Poetry
    "pastel": (
        "e6581ac04e973cac858828c6202c1e1e81fee1dc7de7683f3e1ffe0bfd8a573d",
        ["3.7", "3.12"],
        ["pytest<5", "pytest-mock<2"],
    ),
    "tomlkit": (
        "430cf247ee57df2b94ee3fbe588e71d362a941ebb545dec29b53961d61add2a1",
        ["3.8", "3.12"],
        ["pytest<8", "pyyaml"],
    ),
    "cleo": (
        "0b2c880b5d13660a7ea651001fb4acb527696c01f15c9ee650f377aa543fd523",
        ["3.7", "3.12"],
        ["pytest<8", "pytest-mock"],
    ),
    # hatchling
    "typing-inspection": (
        "ba561c48a67c5958007083d386c3295464928b01faa735ab8547c5692e87f464",
        ["3.9", "3.14"],
        ["pytest"],
    ),
    "rich-argparse": ("d7a493cde94043e41ea68fb43a74405fa178de981bf7b800f7a3bd02ac5c27be", ["3.8", "3.14"], ["pytest"]),
}


def unpack(name, sha256, folder):
    indexes = read_indexes(())
    [file] = [file for file in list_files(indexes, indexes.default, name) if file.digests.get("sha256") == sha256]
    content = fetch(file.url).content
    assert hashlib.sha256(content).hexdigest() == sha256
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


def check_out(name, sha256, folder):
    project = unpack(name, sha256, folder)
    version = re.search(r"(?m)^Version: (.*)", (project / "PKG-INFO").read_text())[1]
    for generated in ("PKG-INFO", "src/*/_version.py"):
        for path in project.glob(generated):
            path.unlink()
    for command in ("init", "add .", "commit -m release", f"tag {version}"):
        git(project, *command.split())
    return project, version


def run_by_hand(user, project, python, resolution, tools, pins=()):
    """Return the outcome of the suite in a virtual environment. envdoctor supplies only the interpreter."""
    cell = user.run(f"python: {python}\nrun: command -v python").cell
    venv = user.folder / "venv"
    subprocess.run([find_uv_bin(), "venv", "-q", "--clear", "-p", user.log(cell).strip(), venv], check=True)
    install = [find_uv_bin(), "pip", "install", "-q", "-p", venv]
    if subprocess.run([*install, "--resolution", resolution, ".", *pins], cwd=project).returncode:
        return "uninstallable"
    subprocess.run([*install, *tools], check=True)
    env = {"PATH": f"{venv}/bin:{os.defpath}", "HOME": tempfile.mkdtemp(dir=user.folder), "LANG": "C.UTF-8"}
    return "fail" if subprocess.run(["pytest", "-q", "--tb=line"], cwd=project, env=env).returncode else "pass"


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


@pytest.mark.parametrize("name", CHECKOUTS)
def test_the_first_matrix_of_a_checkout_is_true(name, user):
    sha256, pythons, tools = CHECKOUTS[name]
    folder, version = check_out(name, sha256, user.folder / "unpacked")
    maintainer = User(folder)
    started = maintainer("matrix", "init", ".")
    assert (started.code, started.err) == (0, "")
    engine = "docker" if name == "ciso8601" else "local"  # its base image has no compiler
    done = maintainer("matrix", "run", "--engine", engine, "--repeat", "1", "--json", timeout=3000)
    assert done.json["axes"] == {"python": pythons, "resolution": ["lowest-direct", "highest"]}

    project, _ = check_out(name, sha256, user.folder / "by-hand")
    for cell in done.cells.values():
        assert cell["outcome"] == run_by_hand(user, project, *cell["values"].values(), tools), cell["id"]
        assert cell["lock"]["pip"][name] == version
