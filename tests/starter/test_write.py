import json
import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

import pytest

from envdoctor.cli.commands import build_parser
from envdoctor.cli.matrix import handle_init
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.load import load
from envdoctor.starter.write import write_starter
from tests.matrix.reading import write


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def start(script, text, out=None, python=sys.executable):
    write(script, text)
    matrix = load(write_starter(Path(script), out and Path(out), python))
    return matrix, expand(matrix)


def output_of(matrix, cell):
    """Run a cell's commands among its own files only, with this machine's programs."""
    Path("work").mkdir()
    for name, file in cell.recipe.files.items():
        source, target = matrix.path.parent / file.path, Path("work", name)
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "CC": "cc", "CXX": "c++"}
    script = f"{cell.recipe.build or ''}\n{cell.recipe.run}"
    return subprocess.run(["bash", "-ec", script], cwd="work", env=env, capture_output=True, text=True).stdout


def python_with(**distributions):
    """A real interpreter, whose packages are only these records: name → (version, {file: text})."""
    venv.create("env", symlinks=True)
    site = next(Path("env/lib").glob("*/site-packages"))
    for name, (number, files) in distributions.items():
        for file, text in {"METADATA": f"Name: {name}\nVersion: {number}\n", **files}.items():
            write(site / f"{name}-{number}.dist-info" / file, text)
    return "env/bin/python"


def test_imports_become_axes_under_their_distributions_names():
    matrix, cells = start("repro.py", "import os.path, winreg, yaml\ndef f():\n    from debian import deb822\n")
    assert matrix.path == Path("repro.yaml")
    assert {name: list(axis.values) for name, axis in matrix.axes.items()} == {
        "pyyaml": [version("pyyaml"), "latest"],
        "python-debian": [version("python-debian"), "latest"],
    }
    assert cells[-1].recipe.environment.pip.named[-2:] == ("pyyaml", "python-debian")
    assert cells[0].recipe.environment.python == f"{sys.version_info.major}.{sys.version_info.minor}"


def test_local_modules_are_followed_and_copied_wherever_the_matrix_is():
    write("my case/helper.py", "from tools import deep\ntext = open('data/é.txt').read()\nsecret = '.env'")
    write("my case/tools/__init__.py")
    write("my case/tools/deep.py", "import helper, importlib\nimportlib.import_module('jinja2')")
    write("my case/data/é.txt", "hello")
    write("my case/.env")
    write("my case/unused.py", "import yaml")
    matrix, cells = start("my case/repro.py", "import helper\nprint(helper.text)", out="elsewhere/m.yaml")
    assert set(cells[0].recipe.files) == {"repro.py", "helper.py", "tools", "data/é.txt"}
    assert list(matrix.axes) == ["jinja2"]
    assert output_of(matrix, cells[0]) == "hello\n"


def test_the_repro_is_never_run():
    write("json.py", "open('ran', 'w')")
    start("repro.py", "import json\nopen('ran', 'w')")
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["it's: #1.py", "-c.py", "{{ x }}.py", "é $HOME.py", "script"])
def test_odd_names(name):
    matrix, (cell,) = start(name, "#!/usr/bin/env python3\nprint('ok')")
    assert output_of(matrix, cell) == "ok\n"


def test_a_script_that_this_python_cannot_parse():
    matrix, _ = start("repro.py", "import yaml\nfrom jinja2 import (\n  Template)\ntype X = int\nprint 'old'\n")
    assert list(matrix.axes) == ["pyyaml", "jinja2"]


def test_a_file_of_tests_is_run_by_pytest():
    matrix, cells = start("repro.py", "def test_it():\n    assert 1 == 2\n")
    assert "1 failed" in output_of(matrix, cells[0])
    assert f"pytest=={version('pytest')}" in cells[0].recipe.environment.pip.named


@pytest.mark.parametrize(
    ("text", "runner"),
    [
        ("class Login(unittest.TestCase):\n    def test_it(self): pass", "python -m pytest"),
        ("log = getLogger(__name__)\nclass Login(Base):\n    def test_it(self): pass", "python -m pytest"),
        ("class TestA(unittest.TestCase): pass\nclass Other(TestA): pass", "python -m pytest"),
        ("class A(unittest.TestCase): pass\nif __name__ == '__main__':\n    unittest.main()", "python"),
        ("class A(unittest.TestCase): pass\nunittest.main()", "python"),
        ("class Pool(Base):\n    def test_link(self): pass\nPool().test_link()", "python"),
    ],
)
def test_unittest_classes_are_run_by_pytest_unless_the_file_runs_them(text, runner):
    _, cells = start("x.py", f"import unittest\n{text}\n", python=python_with())
    assert cells[0].recipe.run == f"{runner} x.py"


def test_the_cell_with_the_installed_versions_is_the_virtual_environment(caplog):
    def package(name, *requires):
        lines = [f"Name: {name}", "Version: 1", *(f"Requires-Dist: {item}" for item in requires)]
        return "1", {"METADATA": "\n".join(lines)}

    python = python_with(
        web=package("web", "http", "absent; extra == 'all'", "absent; python_version < '3'"),
        http=package("http", "text"),
        text=package("text"),
        my_db=package("my_db", "driver", "text"),
        driver=package("driver"),
        plugin=package("plugin", "web<2"),
        other=package("other", "web"),
        broken=package("broken", "text>5"),
    )
    _, cells = start("repro.py", "import web, my_db", python=python)
    assert {cell.id: " ".join(sorted(cell.recipe.environment.pip.named)) for cell in cells} == {
        "web=1,my-db=1": "driver==1 http==1 my-db==1 other==1 plugin==1 text==1 web==1",
        "web=1,my-db=latest": "http==1 my-db other==1 plugin==1 web==1",
        "web=latest,my-db=1": "driver==1 my-db==1 other==1 web",
        "web=latest,my-db=latest": "my-db other==1 web",
    }
    assert not caplog.text


def test_namespaces_local_versions_and_packages_from_elsewhere(caplog):
    write("project/pyproject.toml")
    git = {"url": "https://me:secret@example.org/v.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    python = python_with(
        google_auth=("2.0", {"RECORD": "google/auth/__init__.py,,"}),
        protobuf=("4.1+cpu", {"RECORD": "google/protobuf/__init__.py,,", "top_level.txt": "google"}),
        Mine=(
            "1",
            {"RECORD": "_mine.pth,,", "direct_url.json": json.dumps({"url": Path("project").resolve().as_uri()})},
        ),
        versioned=("1", {"RECORD": "v.cpython-311-x86_64-linux-gnu.so,,", "direct_url.json": json.dumps(git)}),
    )
    _, cells = start("repro.py", "from google import protobuf\nimport mine, v, yaml, google.cloud", python=python)
    pip = cells[0].recipe.environment.pip
    assert pip.named == ("google-auth==2.0", "versioned @ git+https://example.org/v.git@abc", "protobuf==4.1")
    assert [local.file.path for local in pip.local] == ["project"]
    assert "left out: yaml, google" in caplog.text


def test_packages_past_the_fifth_are_pinned():
    python = python_with(**{name: ("1.0", {"RECORD": f"{name}.py,,"}) for name in "abcdefg"})
    _, cells = start("repro.py", "import a, b, c, d, e, f, g", python=python)
    assert len(cells) == 32
    assert cells[-1].recipe.environment.pip.named == ("f==1.0", "g==1.0", "a", "b", "c", "d", "e")


def test_a_shell_script():
    write("input.txt", "hello\n")
    matrix, (cell,) = start("repro.sh", "cat ./input.txt /dev/null")
    assert output_of(matrix, cell) == "hello\n"
    assert not cell.recipe.environment.container_keys


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a compiler")
@pytest.mark.parametrize(("source", "compiler"), [("a b.c", "gcc"), ("a.cpp", "gxx")])
def test_c_and_cpp(source, compiler):
    write("inc/one.h", '#include "../two.h"')
    write("two.h", '#include <stdio.h>\n#define WORD "hello"')
    matrix, cells = start(source, '#include "inc/one.h"\nint main(void) { puts(WORD); return 0; }')
    assert [cell.id for cell in cells] == [f"{compiler}={v},opt={o}" for v in ("12", "latest") for o in ("-O0", "-O2")]
    assert output_of(matrix, cells[1]) == "hello\n"


@pytest.mark.parametrize(
    ("script", "python", "words"),
    [
        ("absent.py", None, "Cannot read"),
        ("notes.txt", None, "Cannot tell how to run"),
        ("repro.py", "./absent", "Cannot run ./absent"),
        ("repro.py", "true", "did not answer as a Python"),
    ],
)
def test_bad_input_writes_nothing(script, python, words):
    write("notes.txt")
    write("repro.py")
    with pytest.raises(EnvdoctorError, match=words):
        write_starter(Path(script), python=python)
    assert not list(Path().glob("*.yaml"))


def test_the_command_uses_the_python_on_the_path_and_never_overwrites(monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(Path(python_with(a=("7", {"RECORD": "a.py,,"}))).parent.resolve()))
    write("repro.py", "import a")
    args = build_parser().parse_args(["matrix", "init", "repro.py"])
    assert handle_init(args) == 0
    assert "envdoctor matrix run repro.yaml" in capsys.readouterr().out
    assert list(load("repro.yaml").axes["a"].values) == ["7", "latest"]
    write("repro.yaml", "mine")
    with pytest.raises(EnvdoctorError, match="exists already"):
        handle_init(args)
    assert Path("repro.yaml").read_text() == "mine"
