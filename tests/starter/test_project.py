from pathlib import Path

import pytest

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.load import load
from envdoctor.starter.write import write_starter
from tests.matrix.reading import write

PYPROJECT = """
[project]
name = "My.Lib"
requires-python = ">=3.9.1"
classifiers = ["Programming Language :: Python :: 3.8", "Programming Language :: Python :: 3.11"]
dependencies = ["Flask>=2"]
[project.optional-dependencies]
fast = ["orjson>=3"]
Test = ["pytest>=6", "my-lib[fast]", "orjson", "flask[async]==3.0", "blinker==1.6", "mock>=1,<9"]
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(files, out=None):
    """Return the recipes of a project's first matrix, by cell id."""
    for name, text in ({"tests/test_a.py": ""} | files).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return {cell.id: cell.recipe for cell in expand(load(write_starter(Path(), out and Path(out))))}


def pythons(recipes):
    return list(dict.fromkeys(recipe.environment.python for recipe in recipes.values()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_test_tools_cannot_decide_the_versions_of_dependencies(encoding):
    recipes = start({"pyproject.toml": PYPROJECT.replace("\n", "\r\n").encode(encoding)})
    assert list(recipes) == [
        f"python={p},resolution={r}" for p in ("3.9", "3.11") for r in ("lowest-direct", "highest")
    ]
    recipe = recipes["python=3.9,resolution=lowest-direct"]
    assert recipe.environment.resolution == "lowest-direct"
    assert recipe.environment.pip.named == ("pytest", "flask[async]>=2", "blinker", "mock<9")
    assert [(package.file.path, package.extras) for package in recipe.environment.pip.local] == [(".", "[fast]")]
    assert recipe.run == "cd project\npytest\n"


@pytest.mark.parametrize(
    "files",
    [
        {
            "setup.py": "",
            "setup.cfg": "[options]\npython_requires=>=3.10\ninstall_requires=\n six>=1\ntests_require=\n six\n mock",
        },
        {"setup.py": "a = ['six>=1']\nsetup(python_requires='>=3.10', install_requires=a, tests_require='mock')"},
        {
            "setup.py": "setup(python_requires='>=3.10', install_requires=read('requirements.txt'))",
            "requirements.txt": "six>=1",
            "requirements-test.txt": "-r requirements.txt\n-e .\nmock==5",
        },
        {
            "pyproject.toml": "[project]\nrequires-python = '>=3.10'\n"
            "[dependency-groups]\na = ['mock']\ndev = ['ruff']\ntest = [{include-group = 'a'}]"
        },
        {"pyproject.toml": "[tool.poetry]\ndependencies.python = '^3.10'\ngroup.test.dependencies.mock = '^5'"},
    ],
    ids=["setup.cfg", "setup.py", "requirements", "groups", "poetry"],
)
def test_each_way_to_declare_a_project(files):
    recipes = start(files, out="ci/m.yaml")
    assert pythons(recipes) == ["3.10", "3.12"]
    assert {recipe.environment.pip.named for recipe in recipes.values()} == {("mock", "pytest")}


@pytest.mark.integration
def test_tox_gives_each_python_its_own_settings(monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", "s3cret")
    write("requirements/t.txt", "pytest==8.1\nflask==3.0")
    tox = """
[tox]
requires = tox-absent
envlist = py3{8,9,13}-{lint,min-unit,unit}, pypy314, lint
[testenv]
deps =
    -r requirements/t.txt
    -r requirements/lost.txt
    py39: tomli
    min,lint: six
setenv = A = {env:TOKEN:none}:{toxinidir}/src
commands =
    - {envpython} -m pytest --basetemp={envtmpdir} {posargs:-k "a b"}
    coverage report --fail-under=100
"""
    recipes = start({"pyproject.toml": PYPROJECT, "tox.ini": tox})
    assert pythons(recipes) == ["3.9", "3.13"]
    old, new = (recipes[f"python={python},resolution=highest"] for python in ("3.9", "3.13"))
    assert old.environment.pip.named[:-1] == ("pytest<=8.1", "tomli")
    assert new.environment.pip.named[:-1] == ("pytest<=8.1",)
    assert old.run.splitlines() == ["cd project", "root=$PWD", 'export A=none:"$root"/src', "python -m pytest -k 'a b'"]
    assert caplog.text.count("-r requirements/lost.txt") == 1


@pytest.mark.integration
def test_tox_in_toml_needs_none_of_its_plugins():
    tox = '[tool.tox]\nrequires = ["tox-uv"]\n[tool.tox.env_run_base]\nrunner = "uv-venv-lock-runner"\n'
    [recipe, _] = start({"pyproject.toml": f'{tox}commands = [["python", "-m", "unittest"]]'}).values()
    assert recipe.run == "cd project\npython -m unittest\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no pyproject.toml or setup.py"),
        ({"pyproject.toml": "[project"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "[project]\ndependencies = 3"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "[dependency-groups]\na = [{include-group = 'a'}]"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "[project]\nrequires-python = '3.9+'"}, "is not a range"),
        ({"pyproject.toml": "[project]\nrequires-python = '<3'"}, "allows no series"),
        ({"setup.py": ""}, "Found no tests"),
    ],
)
def test_what_cannot_be_started_is_explained(files, message):
    for name, text in files.items():
        write(name, text)
    with pytest.raises(EnvdoctorError, match=message):
        write_starter(Path())
    assert not Path("matrix.yaml").exists()
