"""A package keeps its source. `index` is the default one, where a stranger has taken the private names."""

import subprocess
from contextlib import closing

import pytest
from uv import find_uv_bin

from tests.e2e.test_diagnose import BROKEN, WORKS, arguments, list_changes, make_venv
from tests.support.index import Index

STRANGER = "raise SystemExit('a stranger was here')"
GO = ["python -c 'import acme; acme.go()'"]
# A build backend that needs no package, and can be told to need git, as setuptools-scm does.
BACKEND = """
import os, zipfile
def build_wheel(folder, *_, files=None, **__):
    assert not os.path.exists("needs-git") or "SETUPTOOLS_SCM_PRETEND_VERSION" in os.environ
    files = (files or {"acme.py": open("acme.py").read()}) | {
        "acme-0.dist-info/METADATA": "Metadata-Version: 2.1\\nName: acme\\nVersion: 0\\n",
        "acme-0.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        "acme-0.dist-info/RECORD": "acme.pth,,\\nacme.py,,\\n",
    }
    with zipfile.ZipFile(f"{folder}/acme-0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "acme-0-py3-none-any.whl"
def build_editable(folder, *_, **__):
    return build_wheel(folder, files={"acme.pth": os.getcwd()})
"""


@pytest.fixture
def private(index):
    for version in ("1.0", "1.1", "1.2", "2.0"):
        index.publish("acme", version, STRANGER)
    with closing(Index()) as server:
        for version, code in (("1.0", WORKS), ("1.1", WORKS), ("2.0", BROKEN)):
            server.publish("acme", version, code)
        yield server


def list_asked(index, name):
    return [path for _, path in index.requests if name in path]


def write_project(user):
    build = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    user.write("pyproject.toml", f'{build}[project]\nname = "acme"\ndynamic = ["version"]\n')
    user.write("backend.py", BACKEND)
    user.write("acme.py", WORKS)


def test_a_package_of_an_index_that_is_not_configured_is_left_out(user, index, private):
    user.write("good.txt", "acme==1.0\n")
    user.write("bad.txt", f"--index-url {private.url}\nacme==2.0\n")
    done = user(*arguments(user, command=GO), PIP_INDEX_URL=index.url)
    assert (done.json["verdict"], f"the index {private.url} is not one of yours" in done.err) == (
        "unreproducible",
        True,
    )
    assert list_asked(index, "acme") == private.requests == []


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_package_of_a_configured_index_comes_only_from_it(user, index, private, is_declared):
    private.login = "me:hunter22"
    for name, version in (("good.txt", "1.0"), ("bad.txt", "2.0")):
        lock = (
            f'version = 1\n[[package]]\nname = "acme"\nversion = "{version}"\nsource = {{registry = "{private.url}"}}'
        )
        user.write(name, lock if is_declared else f"acme=={version}")
    settings = {"PIP_INDEX_URL": index.url, "PIP_EXTRA_INDEX_URL": private.url.replace("://", "://me:hunter22@")}
    done = user(*arguments(user, command=GO), **settings)
    assert list_changes(done) == [[("pip", "acme", "1.0", "2.0", "1.1", "2.0")]]
    assert list_asked(index, "acme") == []
    option = f"--index-url {private.url} " if is_declared else ""
    assert done.json["causes"][0]["fix"] == f"pip install {option}acme==1.1"
    guard = user("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--engine", "local", "--json", **settings)
    assert guard.outcomes == {"acme=1.0": "pass", "acme=2.0": "fail"}
    assert index.downloads() == []


def test_a_date_never_takes_the_project_from_an_index(user, index, private):
    write_project(user)
    index.publish("plugin", "1.0", f"import acme\n{WORKS}", ["acme"], uploaded="2020-01-01T00:00:00Z")
    index.publish("plugin", "2.0", f"import acme\n{BROKEN}", ["acme"], uploaded="2025-01-01T00:00:00Z")
    venv = make_venv(user, index, "plugin==2.0")
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", venv, "-e", user.folder], check=True)
    command = ["cd /; python -c 'import plugin; plugin.go()'"]
    done = user(*arguments(user, "2024-06-01", ".venv", command=command), PIP_INDEX_URL=index.url)
    assert list_changes(done) == [[("pip", "plugin", "1.0", "2.0", "1.0", "2.0")]]
    assert (done.json["differences"], list_asked(index, "acme")) == (1, [])


def test_a_matrix_never_takes_a_project_that_needs_git_from_an_index(user, index, private):
    write_project(user)
    user.write("needs-git", "")
    index.publish("plugin", "1.0", "import acme", ["acme"])
    done = user.run("pip: [., plugin]\nrun: python -c 'import plugin'", PIP_INDEX_URL=index.url)
    assert (done.cell["outcome"], done.cell["lock"]["pip"]["acme"]) == ("pass", "0"), done.cell["summary"]
    assert list_asked(index, "acme") == []


def test_an_export_does_not_ask_pypi_for_what_came_from_a_private_index(user, private):
    assert user.run(f"pip: [--index {private.url}, acme==1.0]\nrun: 'true'").code == 0
    assert user("matrix", "export", "reports", "--out", "upstream").code == 0
    script = (user.folder / "upstream/run.sh").read_text()
    guard = script[script.index('if [ -z "${UV_INDEX') : script.index("uv pip install")]
    done = subprocess.run(["bash", "-c", guard], env={}, capture_output=True, text=True)
    assert (done.returncode, "Set UV_INDEX" in done.stderr) == (2, True)


def test_a_missing_variable_for_an_index_is_no_reason_to_use_another(user, index, private):
    done = user.run("pip: ['--extra-index-url ${ACME_INDEX}', acme]\nrun: 'true'", PIP_INDEX_URL=index.url)
    assert (done.cell["outcome"], list_asked(index, "acme")) == ("unavailable", [])


def test_a_user_site_that_only_conda_sees_blames_no_conda_package(user, index):
    index.publish("lib", "1.0", WORKS)
    user.write("home/.local/lib/python3.12/site-packages/lib.py", BROKEN)
    user.write("good.txt", "dependencies:\n- python=3.12\n- pip:\n  - lib==1.0\n")
    user.write("bad.txt", "dependencies:\n- python=3.12\n- six=1.17.0\n- pip:\n  - lib==1.0\n")
    home = [word for end in ("good", "bad") for word in (f"--{end}-env", f"HOME={user.folder}/home")]
    command = ["python -c 'import lib; lib.go()'"]
    assert (
        user(*arguments(user, "good.txt", "bad.txt", *home, command=command), PIP_INDEX_URL=index.url).json["causes"]
        == []
    )


def test_an_extra_index_that_is_not_configured_costs_only_its_own_packages(user, index, private):
    private.publish("pip", "1.0", "")
    index.publish("public", "1.0", WORKS)
    index.publish("public", "2.0", BROKEN)
    for name, version in (("good.txt", "1.0"), ("bad.txt", "2.0")):
        user.write(name, f"--extra-index-url {private.url}\nacme==1.0\npublic=={version}\n")
    done = user(*arguments(user, command=["python -c 'import public; public.go()'"]), PIP_INDEX_URL=index.url)
    assert list_changes(done) == [[("pip", "public", "1.0", "2.0", "1.0", "2.0")]]
    assert list_asked(index, "acme") == []


def test_a_written_matrix_asks_for_a_private_index_without_its_address(user, index, private):
    user.write("good.txt", "acme==1.0\n")
    user.write("bad.txt", "acme==2.0\n")
    settings = {"PIP_INDEX_URL": index.url, "PIP_EXTRA_INDEX_URL": private.url}
    user(*arguments(user, command=GO), **settings)
    matrix = ".envdoctor/diagnosis/matrix.yaml"
    assert private.url not in (user.folder / matrix).read_text()
    for variables, outcomes in ((settings, ["pass", "fail"]), ({"PIP_INDEX_URL": index.url}, ["unavailable"] * 2)):
        done = user("matrix", "run", matrix, "--engine", "local", "--json", "--out", outcomes[0], **variables)
        assert [cell["outcome"] for cell in done.json["cells"]] == outcomes
    assert [path for path in list_asked(index, "acme") if path.endswith(".whl")] == []


def test_an_environment_from_one_index_is_not_reused_for_another(anywhere, index, private):
    matrix = f"pip: acme==1.0\nrepeat: 1\nrun: {GO[0]}"
    outcomes = [anywhere.run(matrix, PIP_INDEX_URL=each.url).cell["outcome"] for each in (index, private)]
    assert outcomes == ["fail", "pass"]
