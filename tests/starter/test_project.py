from pathlib import Path

import pytest

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.load import load
from envdoctor.starter.project.tools import ToolError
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


@pytest.fixture(autouse=True)
def no_tools_in_the_fast_tier(request, monkeypatch):
    def refuse(*_):
        raise ToolError("there is no index")

    if request.node.get_closest_marker("fast"):
        monkeypatch.setattr("envdoctor.starter.project.tools._run", refuse)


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
            "setup.py": "setup(python_requires='>=3.10', install_requires=['six>=1'])",
            "requirements.txt": "six>=1",
            "requirements-test.txt": "-r requirements.txt\n-e .\nmock==5",
        },
        {
            "pyproject.toml": "[project]\nrequires-python = '>=3.10'\n"
            "[dependency-groups]\na = ['mock']\ndev = ['ruff']\ntest = [{include-group = 'a'}]"
        },
        {"pyproject.toml": "[tool.poetry]\ndependencies.python = '^3.10'\ngroup.test.dependencies.mock = '^3 || ^5'"},
        {"pyproject.toml": "project.requires-python = '>=3.10'\ntool.uv.dev-dependencies = ['mock>=5']"},
        {
            "pyproject.toml": "project.requires-python = '>=3.10'\n"
            "tool.pdm.dev-dependencies = {lint = ['ruff'], test = ['-e file:///${PROJECT_ROOT}/#egg=a', 'mock']}"
        },
        {
            "pyproject.toml": "project.requires-python = '>=3.10'\n"
            "dependency-groups = {lint = ['ruff'], unit = ['mock', 'pytest']}"
        },
    ],
    ids=["setup.cfg", "setup.py", "requirements", "groups", "poetry", "uv", "pdm", "other name"],
)
def test_each_way_to_declare_a_project(files):
    recipes = start(files, out="ci/m.yaml")
    assert pythons(recipes) == ["3.10", "3.12"]
    assert {recipe.environment.pip.named for recipe in recipes.values()} == {("mock", "pytest")}


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("~3.13", ["3.13"]),
        ("~3.11", ["3.11"]),
        ("3.11.*", ["3.11"]),
        ("3.11", ["3.11"]),
        (">=3.9 <3.13", ["3.9", "3.12"]),
        (">=3.10,<3.14", ["3.10", "3.13"]),
        ("^3.9 || ^3.10", ["3.9", "3.12"]),
        ("~3.9 || ~3.11", ["3.9", "3.11"]),
        ("~2.7 || ^3.8", ["3.8", "3.12"]),
        ("^3.13", ["3.13"]),
        ("==3.12.3", ["3.12.3"]),
        ("*", ["3.12"]),
    ],
)
def test_poetry_says_which_pythons_are_allowed(constraint, expected):
    assert pythons(start({"pyproject.toml": f"tool.poetry.dependencies.python = '{constraint}'"})) == expected


@pytest.mark.parametrize(("constraint", "expected"), [("==3.12.3", ["3.12.3"]), (">=3.9,<3.11.5", ["3.9", "3.11.4"])])
def test_a_series_whose_newest_release_is_ruled_out(constraint, expected):
    assert pythons(start({"pyproject.toml": f"project.requires-python = '{constraint}'"})) == expected


def test_poetry_keeps_the_limits_markers_and_extras_of_test_tools():
    pyproject = """
[tool.poetry]
name = "lib"
extras.test = ["Mock"]
dependencies = {python = "~3.11", six = "^1.2", mock = {version = "~4.1", optional = true}}
group.dev.dependencies = {six = "1.16", pytest = "^7.1", tomli = {version = "*", python = "<3.11", extras = ["a"]}}
"""
    [recipe, _] = start({"pyproject.toml": pyproject}).values()
    assert recipe.environment.pip.named == ("mock<4.2", "pytest<8.0", 'tomli[a]; python_version < "3.11"')


@pytest.mark.parametrize(("listed", "limit"), [("~=8.1", "<9.0"), ("~=8.1.2", "<8.2.0"), ("==8.*", "<9")])
def test_a_compatible_release_is_only_an_upper_limit(listed, limit):
    [recipe, _] = start({"pyproject.toml": f"dependency-groups.test = ['pytest{listed}']"}).values()
    assert recipe.environment.pip.named == (f"pytest{limit}",)


@pytest.mark.parametrize(
    ("source", "compilers"), [("m.c", ("c-compiler",)), ("lib/m.cc", ("cxx-compiler",)), ("tests/m.c", ())]
)
def test_a_project_with_sources_gets_a_compiler(source, compilers):
    [recipe, _] = start({"pyproject.toml": "project.name = 'lib'", "lib/__init__.py": "", source: ""}).values()
    assert (recipe.environment.conda, 'cp -R "$site"/lib .' in recipe.run) == (compilers, bool(compilers))


def test_only_the_oldest_python_gets_the_header_that_it_includes():
    recipes = start({"pyproject.toml": "project.requires-python = '>=3.6'", "m.c": ""})
    packages = {recipe.environment.python: recipe.environment.conda for recipe in recipes.values()}
    assert packages == {"3.7": ("c-compiler", "libxcrypt"), "3.12": ("c-compiler",)}


@pytest.mark.parametrize(
    ("name", "text", "tool"),
    [("tox.ini", "", "tox"), ("hatch.toml", "[envs.test]", "hatch"), ("setup.py", "", "the build backend")],
)
def test_a_tool_that_fails_is_named_in_the_matrix(name, text, tool, caplog):
    [recipe, _] = start({"pyproject.toml": "", name: text}).values()
    assert recipe.run == "cd project\npytest\n"
    for told in (caplog.text, Path("matrix.yaml").read_text()):
        assert f"since {tool} failed: there is no index" in told


@pytest.mark.slow
def test_the_build_backend_computes_the_metadata():
    setup = """
from setuptools import setup
test = {"test": ["six==1.16", "mock; os_name == 'posix' or os_name == 'nt'"]}
setup(name="lib", python_requires=">=3." + "10", install_requires=open("r.txt").read(), **{"extras_require": test})
"""
    recipes = start({"setup.py": setup, "r.txt": "six>=1"})
    assert pythons(recipes) == ["3.10", "3.12"]
    assert {recipe.environment.pip.named for recipe in recipes.values()} == {
        ('mock; os_name == "posix" or os_name == "nt"', "pytest")
    }
    assert sorted(path.name for path in Path().iterdir()) == ["matrix.yaml", "r.txt", "setup.py", "tests"]


@pytest.mark.slow
def test_hatch_gives_each_python_its_own_requirements():
    hatch = """
[envs.default]
dependencies = ["pytest"]
features = ["fast"]
[envs.test]
extra-dependencies = ["mock"]
matrix = [{python = ["3.9", "3.11"]}]
overrides.matrix.python.dependencies = [{value = "tomli", if = ["3.9"]}]
"""
    pyproject = PYPROJECT.partition("Test =")[0].replace("[project]", "[project]\nversion = '1'")
    recipes = start({"pyproject.toml": pyproject, "hatch.toml": hatch})
    old, new = (recipes[f"python={python},resolution=highest"].environment.pip for python in ("3.9", "3.11"))
    assert (old.named, new.named, new.local[0].extras) == (("pytest", "tomli", "mock"), ("pytest", "mock"), "[fast]")


@pytest.mark.slow
def test_hatch_test_has_its_default_plugins_but_keeps_the_order():
    pyproject = "project = {name = 'a', version = '1'}\ntool.hatch.envs.hatch-test.extra-dependencies = ['mock']"
    [recipe, _] = start({"pyproject.toml": pyproject}).values()
    names = {name.partition("<")[0] for name in recipe.environment.pip.named}
    assert names >= {"mock", "pytest", "pytest-mock"} and "pytest-randomly" not in names


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("", {"mock"}),
        ('dependency_groups = ["a"]', {"six"}),
        ('dependency_groups = ["a"]\nno_default_groups = false', {"six", "mock"}),
        ('only_groups = ["a"]', {"six"}),
    ],
)
def test_the_lock_runner_of_tox_installs_what_uv_sync_does(setting, expected):
    tox = '[tool.tox]\nrequires = ["tox-uv"]\n[tool.tox.env_run_base]\nrunner = "uv-venv-lock-runner"\n'
    groups = 'dependency-groups = {a = ["six"], dev = ["mock"]}\n'
    command = 'commands = [["{env_python}", "-m", "unittest"]]\n'
    [recipe, _] = start({"pyproject.toml": groups + tox + command + setting}).values()
    assert (recipe.run, recipe.output) == ("cd project\npython -m unittest\n", "^Ran [1-9]")
    assert set(recipe.environment.pip.named[:-1]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["poetry install -v\n poetry run", "pdm sync\n pdm run", "uv run --with pytest"])
def test_a_package_manager_inside_tox_is_replaced_by_its_requirements(tool):
    tox = f"[testenv]\ncommands =\n {tool} pytest tests"
    [recipe, _] = start({"pyproject.toml": "dependency-groups.test = ['mock']", "tox.ini": tox}).values()
    assert (recipe.run, recipe.environment.pip.named[0]) == ("cd project\npytest tests\n", "mock")


@pytest.mark.slow
def test_a_script_of_a_package_manager_is_not_taken_for_a_program():
    [recipe, _] = start({"pyproject.toml": "", "tox.ini": "[testenv]\ncommands = pdm run test tests"}).values()
    assert recipe.run == "cd project\npytest\n"


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no pyproject.toml or setup.py"),
        ({"pyproject.toml": "[project"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "[project]\ndependencies = 3"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "[dependency-groups]\na = [{include-group = 'a'}]"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "[project]\nrequires-python = '3.9+'"}, "is not a range"),
        ({"pyproject.toml": "[project]\nrequires-python = '<3'"}, "allows no series"),
        ({"pyproject.toml": "tool.poetry.dependencies.python = 'new'"}, "Cannot read .*pyproject.toml"),
        ({"pyproject.toml": "tool.poetry.dependencies.a = {markers = 'x y'}"}, "Cannot read .*pyproject.toml"),
        ({"setup.py": ""}, "Found no tests"),
    ],
)
def test_what_cannot_be_started_is_explained(files, message):
    for name, text in files.items():
        write(name, text)
    with pytest.raises(EnvdoctorError, match=message):
        write_starter(Path())
    assert not Path("matrix.yaml").exists()
