"""An update of a lock file is diagnosed at the first attempt, and the fix outlasts the next sync."""

import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
from uv import find_uv_bin

from envdoctor.doctor.sides.listing import read_revision
from envdoctor.errors import EnvdoctorError
from envdoctor.packages.conda.installer import host_target
from tests.doctor.locked import LockedProject
from tests.doctor.pair import WORKS, Pair, list_blamed
from tests.faults.runs import RESTRICTED
from tests.nightly.github import git
from tests.support.index import tar_of, wheel

LIB = [("pip", "lib")]


@pytest.fixture(params=["uv", *(pytest.param(tool, marks=pytest.mark.slow) for tool in ("poetry", "pdm", "pipenv"))])
def any_project(request, tmp_path, tmp_path_factory, index):
    tool = tmp_path_factory.getbasetemp() / f"tool-{request.param}"
    if request.param != "uv" and not tool.exists():
        variables = {"UV_TOOL_DIR": tool / "venvs", "UV_TOOL_BIN_DIR": tool / "bin"}
        install = [find_uv_bin(), "tool", "install", "--quiet", "--python", sys.executable, request.param]
        install += ["--with", "hishel<2"] * (request.param == "pdm")  # PDM 2.29 fails with hishel 2
        subprocess.run(install, env=os.environ | variables, check=True)
    return LockedProject(tmp_path, index, request.param, [tool / "bin"])


@pytest.fixture
def project(tmp_path, index):
    return LockedProject(tmp_path, index)


@pytest.mark.parametrize("is_synced", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_upgraded_lock_against_its_last_commit(any_project, is_synced):
    """The synced case is also the one with no overlays."""
    any_project.upgrade()
    if is_synced:
        any_project.sync()
    done = any_project.diagnose(through=RESTRICTED if is_synced else ())
    assert (list_blamed(done), done.json["differences"]) == (LIB, 2)
    assert done.json["causes"][0]["changes"][0]["last_good"] == "1.5"
    assert done.json["fix"].startswith(any_project.tool)
    page = (any_project.folder / ".envdoctor/diagnosis/index.html").read_text()
    assert f"also after <code>{any_project.tool} " in page
    any_project.check_fix(done)
    assert '"lib>=1"' in (any_project.folder / "pyproject.toml").read_text()


@pytest.mark.slow
def test_with_no_environment_the_project_is_installed_and_the_lock_is_fixed(any_project):
    any_project.upgrade()
    for folder in (any_project.folder / ".venv", any_project.folder.parent / "home/.cache/pypoetry/virtualenvs"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(any_project.folder.parent / "home/.local/share/virtualenvs", ignore_errors=True)
    done = any_project.diagnose()
    assert list_blamed(done) == LIB
    any_project.check_fix(done)


@pytest.mark.slow
def test_two_lock_files_use_the_projects_environment_and_an_unsynced_one_is_synced(project):
    shutil.copy(project.folder / "uv.lock", project.folder / "old.lock")
    project.upgrade()
    done = project.diagnose("--good", "old.lock", "--bad", "uv.lock")
    assert list_blamed(done) == LIB and "start from the environment of" in done.err
    project.sync()
    git(project.folder, "checkout", "uv.lock")
    done = project.diagnose()
    assert (list_blamed(done), done.json["fix"]) == (LIB, "uv sync --inexact")


def test_a_release_that_does_not_build_is_the_cause(project):
    backend = "def build_wheel(*_, **__): raise SystemExit('fatal error: acme.h: No such file or directory')"
    files = {
        "lib-2.0/PKG-INFO": "Metadata-Version: 2.2\nName: lib\nVersion: 2.0\n",
        "lib-2.0/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]\n',
        "lib-2.0/b.py": backend,
    }
    project.index.add("lib", "lib-2.0.tar.gz", tar_of(files, "w:gz"))
    project.upgrade(is_broken=False)
    done = project.diagnose()
    assert list_blamed(done) == LIB
    assert "lib 2.0 has no wheel" in (summary := done.json["causes"][0]["summary"]) and "acme.h" in summary
    project.check_fix(done)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("git:nowhere", 'no revision "nowhere"'),
        ("git:--help", 'no revision "--help"'),
        ("git:HEAD:other.lock", "has no other.lock"),
        ("git:HEAD", "has none of uv.lock"),
    ],
)
def test_a_revision_without_a_lock_gets_a_clear_error(tmp_path, monkeypatch, side, message):
    git(tmp_path, "init")
    git(tmp_path, "commit", "--allow-empty", "--message", "Start")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EnvdoctorError, match=message):
        read_revision(side)


def test_a_freeze_may_have_left_out_setuptools(tmp_path, index):
    (tmp_path / "all").mkdir()
    pair = Pair(tmp_path / "all", index)
    index.add("setuptools", *wheel("setuptools", "69.5.1", more_files={"pkg_resources.py": ""}))
    index.publish("lib", "1.0", WORKS)
    pair.install(pair.bad, "lib", "1.0", WORKS)
    pair.user.write("freeze.txt", "lib==1.0\n")
    done = pair.diagnose("python -c 'import pkg_resources'", good="freeze.txt")
    assert list_blamed(done) == [("pip", "setuptools")] and "pip freeze leaves out" in done.err


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pixi"), reason="there is no pixi")
def test_a_pixi_lock_of_conda_packages(user):
    manifest = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["{}"]\n'
    manifest += '[dependencies]\npython = "3.12.*"\npackaging = "{}"\n'
    run = partial(subprocess.run, shell=True, cwd=user.folder, check=True)
    user.write("pixi.toml", manifest.format(host_target().subdir, "<22"))
    run("pixi install && git init -q && git add pixi.lock")
    git(user.folder, "commit", "--message", "Lock")
    user.write("pixi.toml", manifest.format(host_target().subdir, "*"))
    run("pixi update --no-install")
    command = "pixi run python -c 'from packaging.version import LegacyVersion'"
    done = user("diagnose", "--good", "git:HEAD", "--json", "--", command)
    assert list_blamed(done) == [("conda", "packaging")] and done.json["fix_tested"], done.err
    run(f"{done.json['fix']} && pixi install && {command}")


@pytest.mark.slow
def test_a_requirements_file_that_pins_only_some_packages(tmp_path, index):
    (tmp_path / "all").mkdir()
    pair = Pair(tmp_path / "all", index)
    pair.break_lib()
    pair.install(pair.bad, "third", "1")
    pair.user.write("requirements.txt", "lib==1.0\n")
    git(pair.project, "init")
    git(pair.project, "add", "requirements.txt")
    git(pair.project, "commit", "--message", "Pin")
    pair.user.write("requirements.txt", "lib==2.0\n")
    done = pair.diagnose("python -c 'import other, third, lib; lib.go()'", good="git:HEAD", bad="here")
    assert list_blamed(done) == LIB and "does not change requirements.txt" in done.err
