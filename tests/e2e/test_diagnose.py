"""`envdoctor diagnose` through the installed command, with packages from an index on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.command import wait_until

BROKEN = "def go(): raise ValueError('<b>broken</b> ``` {{ x }}')"
WORKS = "def go(): pass"
GOOD = "lib==1.0\nhelper==1.0\nother==1.0\n"
BAD = "lib==2.1\nhelper==2.0\nother==2.0\n"
REPRO = ("python", "repro.py")


@pytest.fixture
def project(tmp_path, index):
    """lib breaks in 1.3, and from 1.2 on it needs a helper that neither side has, or the bad side's."""
    for version in ("1.0", "1.1"):
        index.publish("lib", version, WORKS, ["helper"])
    index.publish("lib", "1.2", f"from helper import middle\n{WORKS}", ["helper==1.5"])
    for version in ("1.3", "2.0", "2.1"):
        index.publish("lib", version, f"from helper import new\n{BROKEN}", ["helper>=2"])
    for version, code in (("1.0", ""), ("1.5", "middle = 1"), ("2.0", "new = 1")):
        index.publish("helper", version, code)
        index.publish("other", version)
    for name, text in {"good.txt": GOOD, "bad.txt": BAD, "repro.py": "import lib, other\nlib.go()\n"}.items():
        (tmp_path / name).write_text(text)
    return {"PIP_INDEX_URL": index.url}


def arguments(user, good="good.txt", bad="bad.txt", *options, command=REPRO):
    return ("diagnose", "--good", good, "--bad", bad, "--engine", user.engine, "--json", *options, "--", *command)


def list_changes(done):
    assert done.code == 0, done.err
    return [[tuple(change.values()) for change in cause["changes"]] for cause in done.json["causes"]]


def list_files(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def make_venv(user, index, *pins):
    venv = user.folder / ".venv"
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, venv], check=True)
    if not pins:
        return venv
    install = ["pip", "install", "-q", "--no-deps", "--no-cache", "--python", venv, "--index-url", index.url]
    subprocess.run([find_uv_bin(), *install, *pins], check=True)
    return venv


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_two_listings_give_the_cause_its_proof_and_a_matrix(anywhere, project, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    done = anywhere(*arguments(anywhere), TMPDIR=scratch, **project)
    assert list_changes(done) == [[("pip", "lib", "1.0", "2.1", "1.2", "1.3")]]
    assert list(done.json) == ["verdict", "differences", "runs", "causes", "fix", "fix_tested", "leads"]
    assert (done.json["verdict"], done.json["differences"]) == ("found", 3)
    [cause] = done.json["causes"]
    assert (cause["needs"], cause["breaks_good"], cause["fixes_bad"]) == (["helper"], True, True)
    assert cause["fix"] == "pip install 'lib<1.3'"
    assert (done.json["fix"], done.json["fix_tested"], done.json["leads"]) == ("uv pip install 'lib<1.3'", True, [])
    assert list(scratch.iterdir()) == []

    report = anywhere.folder / ".envdoctor/diagnosis"
    page = (report / "index.html").read_text()
    assert "&lt;b&gt;broken" in page and "<b>broken" not in page
    assert "````text" in (report / "issue.md").read_text()
    if anywhere.engine == "local":
        guard = anywhere("matrix", "run", report / "matrix.yaml", "--engine", "local", "--json", **project)
        assert (guard.code, guard.outcomes) == (0, {"lib=1.0": "pass", "lib=2.1": "fail"})


def test_a_real_environment_with_conflicting_pins_and_a_private_package_is_not_changed(user, index, project):
    index.publish("app", "1.0", "import lib", ["lib<2"])
    index.publish("private", "1.0")
    venv = make_venv(user, index, *BAD.split(), "app==1.0", "private==1.0")
    del index.projects["private"]
    user.write("good.txt", f"{GOOD}app==1.0\nprivate==1.0\n")
    user.write("repro.py", "import app, lib\nopen('written', 'w')\nlib.go()\n")
    before = list_files(venv)
    done = user(*arguments(user, "good.txt", ".venv"), **project)
    assert list_changes(done) == [[("pip", "lib", "1.0", "2.1", "1.2", "1.3")]]
    assert done.json["fix"].endswith(
        """uv pip install --python .venv/bin/python --default-index "$PIP_INDEX_URL" 'lib<1.3'"""
    )
    assert done.json["fix_tested"]
    assert list_files(venv) == before
    assert not (user.folder / "written").exists()


def test_an_edited_package_is_found_against_a_listing(user, index, project):
    [module] = make_venv(user, index, *GOOD.split()).glob("lib/*/site-packages/lib.py")
    module.write_text(BROKEN)
    done = user(*arguments(user, "good.txt", ".venv"), **project)
    assert list_changes(done) == [[("install", "lib", None, "1 file edited (lib.py)", None, None)]]
    assert done.json["fix_tested"] and done.json["fix"].endswith("--force-reinstall --no-deps lib==1.0")


def test_a_variable_is_a_cause_and_a_secret_is_never_written(user):
    make_venv(user, None)
    user.write("{{cookiecutter.name}}/a", "")
    options = (
        "--bad-env",
        "MODE=fast",
        "--bad-env",
        "API_TOKEN=hunter2hunter2",
        "--good-env",
        "API_TOKEN=hunter2'hunter3",
    )
    done = user(*arguments(user, ".venv", ".venv", *options, command=['echo $API_TOKEN; [ -z "$MODE" ]']))
    assert list_changes(done) == [[("env", "MODE", None, "fast", None, None)]]
    assert done.json["causes"][0]["fix"] == "unset MODE"
    written = [path.read_text() for path in (user.folder / ".envdoctor/diagnosis").iterdir()]
    assert "hunter2" not in "".join([done.out, done.err, *written])
    assert user("matrix", "expand", ".envdoctor/diagnosis/matrix.yaml").code == 0


def test_bytes_that_are_not_utf_8_in_a_subfolder_or_a_variable_do_no_harm(user):
    venv, latin = make_venv(user, None), os.fsdecode(b"caf\xe9")
    user.write(f"data/{latin}", "")
    done = user(*arguments(user, ".venv", "here", command=["ls data/caf? && false"]), PATH=f"{venv}/bin:/bin", X=latin)
    assert (done.code, done.json["verdict"]) == (1, "same")


def test_ctrl_c_prints_the_suspects_and_the_same_command_goes_on(user, project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    script = f"echo $$ >> {outside}/runs; [ $(wc -l < {outside}/runs) != 5 ] || sleep 100; python repro.py"
    words = arguments(user, "good.txt", "bad.txt", "--jobs", "1", command=[script])
    process = user.start(*words, **project)
    wait_until(lambda: (outside / "runs").exists() and len((outside / "runs").read_text().split()) == 5)
    os.killpg(process.pid, signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "left:" in err and "lib 1.0 → 2.1" in err
    assert not Path("/proc", (outside / "runs").read_text().split()[-1]).exists()

    done = user(*words, **project)
    assert list_changes(done)[0][0][1] == "lib"
    assert "Going on from 4 trials" in done.err
    assert done.json["runs"] == len((outside / "runs").read_text().split()) - 5
    assert "Going on" not in user(*words, **project).err


def test_kill_9_leaves_nothing_that_the_next_diagnosis_does_not_remove(user, project, tmp_path_factory):
    outside, scratch = tmp_path_factory.mktemp("outside"), tmp_path_factory.mktemp("scratch")
    script = f"echo $$ $VIRTUAL_ENV > {outside}/new; mv {outside}/new {outside}/run; sleep 100"
    words = arguments(user, "good.txt", "bad.txt", "--jobs", "1", command=[script])
    process = user.start(*words, TMPDIR=scratch, **project)
    wait_until((outside / "run").exists)
    pid, environment = (outside / "run").read_text().split()
    process.kill()
    process.communicate(timeout=60)
    wait_until(lambda: not Path("/proc", pid).exists(), 30)
    assert user(*arguments(user, "bad.txt", "bad.txt"), TMPDIR=scratch, **project).code == 1
    assert list(scratch.iterdir()) == []
    assert not Path(environment).exists()


def test_the_fix_for_a_downgrade_can_be_installed_and_a_yanked_release_is_mentioned(user, index):
    index.publish("lib", "1.0", BROKEN)
    index.publish("lib", "1.1", WORKS, yanked=True)
    for version in ("2.0", "2.1"):
        index.publish("lib", version, WORKS, [f"core=={version}"])
        index.publish("core", version)
    user.write("good.txt", "lib==2.1\ncore==2.1\nnowhere==1\n")
    user.write("bad.txt", "lib==1.0\nnowhere==2\n")
    done = user(*arguments(user, command=["python -c 'import lib; lib.go()'"]), PIP_INDEX_URL=index.url)
    assert list_changes(done) == [[("pip", "lib", "2.1", "1.0", "2.0", "1.0", ["1.1"])]]
    assert done.json["causes"][0]["fix"] == "pip install lib==2.1"
    assert "not tested: 1 yanked release between them" in done.err
    assert "is used instead" not in done.err


@pytest.mark.parametrize(
    ("good", "bad", "code", "verdict", "message"),
    [
        ("bad.txt", "good.txt", 3, "unreproducible", "Swap --good and --bad"),
        ("bad.txt", "bad.txt", 1, "same", "fails on both sides"),
    ],
)
def test_sides_that_do_not_behave_as_named(user, project, good, bad, code, verdict, message):
    done = user(*arguments(user, good, bad), **project)
    assert (done.code, done.json["verdict"]) == (code, verdict)
    assert message in done.err


def test_a_package_that_is_on_no_index_is_named(user, project):
    user.write("bad.txt", f"{GOOD}nowhere==1.0\n")
    done = user(*arguments(user), **project)
    assert (done.code, done.json["verdict"]) == (3, "unreproducible")
    assert "nowhere 1.0 cannot be installed" in done.err


def test_bad_usage_writes_nothing(user, project):
    assert "There is no" in user(*arguments(user, "nowhere.txt")).err
    assert "Give the command" in user(*arguments(user, command=())).err
    latin = user.folder / os.fsdecode(b"caf\xe9")
    latin.touch()
    assert "is not UTF-8" in user(*arguments(user)).err
    latin.unlink()
    with (user.folder / "data.bin").open("wb") as file:
        file.truncate(1 << 30)
    done = user(*arguments(user))
    assert done.code == 2
    assert "too large" in done.err and "data.bin" in done.err
    assert not (user.folder / ".envdoctor").exists()


def test_the_page_of_a_matrix_named_diagnosis_is_not_overwritten(user, project):
    results = user.write("site/diagnosis/results.json", "{}")
    done = user(*arguments(user, "bad.txt", "bad.txt", "--out", "site"), **project)
    assert "Report: site/diagnosis-2/index.html" in done.err
    assert list(results.parent.iterdir()) == [results]


@pytest.mark.parametrize("more", ["", pytest.param("setup: python -c 'import other'", marks=pytest.mark.slow)])
def test_a_regression_in_a_matrix_names_the_one_package(user, index, more):
    index.publish("lib", "1.0", WORKS)
    index.publish("other", "1.0")
    matrix = f"pip: [lib, other]\nrun: python -c 'import lib; lib.go()'\n{more}"
    assert user.run(matrix, PIP_INDEX_URL=index.url).cell["outcome"] == "pass"
    index.publish("lib", "1.1", BROKEN)
    index.publish("other", "1.1")
    [change] = user.run(matrix, "--refresh", "--diagnose", PIP_INDEX_URL=index.url).json["changes"]
    [cause] = change["causes"]
    assert [(change["name"], change["first_bad"]) for change in cause["changes"]] == [("lib", "1.1")]
    for name in ("m/index.html", "feed.xml"):
        assert "It broke in 1.1" in (user.folder / "reports" / name).read_text()
