"""Secrets are planted where people keep them, and searched for in every output."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.test_diagnose import BROKEN, WORKS, arguments, list_changes, make_venv
from tests.support.command import User
from tests.support.index import wheel
from tests.support.outputs import git_init, read_everything

TOKEN = "ghp" + "_16C7e42F292c6912E7710c838347Ae178B4a"
FILES = ("credentials.json", "prod.env", "deploy/id_rsa", "local.cfg", ".env", ".aws/credentials", "notes.txt")


@pytest.fixture
def planted(tmp_path, tmp_path_factory):
    """notes.txt is not ignored, and local.cfg has an ordinary name."""
    user = User(tmp_path)
    git_init(tmp_path)
    user.write(".gitignore", "credentials.json\nprod.env\ndeploy/\nlocal.cfg\n")
    for name in FILES:
        user.write(name, f"planted in {name}")
    outside = tmp_path_factory.mktemp("outside") / "file"
    outside.write_text("planted outside")
    (tmp_path / "link.txt").symlink_to(outside)


@pytest.mark.parametrize("anywhere", ["local", pytest.param("docker", marks=pytest.mark.slow)], indirect=True)
def test_a_diagnosis_and_its_matrix_publish_only_the_files_that_are_read(anywhere, planted, tmp_path_factory):
    anywhere.write("check.sh", '# the repro\ncat data/input.txt && [ -z "$MODE" ]')
    anywhere.write("data/input.txt", "its input")
    anywhere.write("data/other.txt", "planted beside it")
    make_venv(anywhere, None)
    local = User(anywhere.folder)
    assert local(*arguments(local, ".venv", ".venv", "--bad-env", "MODE=new", command=["sh check.sh"])).code == 0
    done = anywhere("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--engine", anywhere.engine)
    assert done.code == 0, done.err
    assert "published: project/check.sh, project/data/input.txt\n" in done.err
    assert anywhere("matrix", "export", "reports", "MODE=new", "--out", "upstream").code == 0
    for name in ("reports", "upstream"):
        everything = read_everything(anywhere.folder / name)
        assert "# the repro" in everything and "planted" not in everything
    assert [path.name for path in (anywhere.folder / "reports").iterdir() if path.is_dir()] == ["diagnosed"]

    if anywhere.engine == "local":
        reader = User(tmp_path_factory.mktemp("reader"))
        shutil.copytree(anywhere.folder / "reports", reader.folder / "site")
        exported = reader("matrix", "export", "site", "MODE=new", "--out", "out", ENVDOCTOR_CACHE=reader.folder / "c")
        assert (reader.folder / "out/project/data/input.txt").read_text() == "its input", exported.err


def test_a_needed_file_that_is_held_back_is_named(user, planted):
    done = user.run("files: {project: .}\nrun: cd project; cat local.cfg link.txt .env >/dev/null")
    exported = user("matrix", "export", "reports", "--out", "upstream")
    for text in (done.err, exported.err, (user.folder / "upstream/issue.md").read_text().replace("\\", "")):
        for held in ("local.cfg (ignored by git)", "link.txt (a link out of the folder)", ".env (hidden)"):
            assert held in text
    assert "planted" not in read_everything(user.folder / "reports", user.folder / "upstream")


@pytest.mark.slow
def test_the_export_of_a_project_has_its_code_and_runs(user, planted):
    backend = '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
    about = 'name = "parcel"\nversion = "1"\ndescription = ""\nreadme = "ABOUT.md"\nrequires-python = ">=3.12"'
    user.write("pyproject.toml", f"{backend}[project]\n{about}\n")
    user.write("ABOUT.md", "")
    user.write("parcel/__init__.py", "grams = int(open(__path__[0] + '/grams.txt').read())")
    user.write("parcel/grams.txt", "250")
    user.write("tests/test_parcel.py", "import parcel\ndef test_grams(): assert parcel.grams == 1")
    assert user("matrix", "init", ".").code == 0
    assert user("matrix", "run", "--engine", "local", "--only", "resolution=highest").code == 1
    assert user("matrix", "export", "reports", "--out", "upstream").code == 0
    assert "planted" not in read_everything(user.folder / "reports", user.folder / "upstream")
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHON": "3.12", "UV_INDEX": " "}
    [python, *_] = Path(os.environ["ENVDOCTOR_CACHE"]).glob("environments/*/**/bin/python3.12")
    command = ["bash", user.folder / "upstream/run.sh"]
    done = subprocess.run(
        command, env=os.environ | variables | {"PYTHON": str(python)}, capture_output=True, timeout=200
    )
    assert b"assert 250 == 1" in done.stdout, done.stderr


def test_init_does_not_publish_an_ignored_file_that_the_script_names(user, planted):
    user.write("repro.sh", "test -s local.cfg")
    assert user("matrix", "init", "repro.sh").code == 0
    assert user("matrix", "run", "repro.yaml", "--engine", "local").code == 0
    everything = read_everything(user.folder / "reports")
    assert "test -s local.cfg" in everything and "planted" not in everything


def test_no_output_has_a_secret_of_a_variable_the_command_or_a_url(user, index):
    index.publish("lib", "1.0", WORKS)
    index.publish("lib", "2.0", BROKEN)
    index.add("extra", *wheel("extra", "1.0"))
    url = f"http://{index.address}/files/extra-1.0-py3-none-any.whl?token=t0k3nX"
    index.files[url.rpartition("/")[2]] = index.files["extra-1.0-py3-none-any.whl"]
    for name, version in (("good.txt", "1.0"), ("bad.txt", "2.0")):
        user.write(name, f"lib=={version}\nextra @ {url}\n")
    user.write("repro.py", "import os, sys, lib\nprint(*os.environ.values(), os.environ, sys.argv)\nlib.go()")
    secrets = {"GH": TOKEN, "PGPASSWORD": "abc123", "DB_PASSWORD": "/x9fk2", "STRIPE": "rk_live_abc"}
    options = [word for pair in secrets.items() for end in ("good", "bad") for word in (f"--{end}-env", "=".join(pair))]
    command = ("python", "repro.py", "--password", "opensesame")
    done = user(*arguments(user, "good.txt", "bad.txt", *options, command=command), PIP_INDEX_URL=index.url)
    assert list_changes(done)[0][0][1] == "lib"
    printed = done.out + done.err + read_everything(user.folder / ".envdoctor")

    matrix = user.folder / ".envdoctor/diagnosis/matrix.yaml"
    matrix.write_text(matrix.read_text().replace("token=****", "token=t0k3nX"))
    ran = user("matrix", "run", matrix, "--engine", "local", PIP_INDEX_URL=index.url, PASSWORD="opensesame", **secrets)
    exported = user("matrix", "export", "reports", "lib=2.0", "--out", "upstream")
    assert (ran.code, exported.code) == (0, 0), ran.err
    everything = printed + ran.out + ran.err + read_everything(user.folder / "reports", user.folder / "upstream")
    assert "'--password', '****'" in everything
    assert [secret for secret in (*secrets.values(), "opensesame", "t0k3nX") if secret in everything] == []


def test_here_shows_only_a_cause_and_harmless_variables(user):
    path = f"{make_venv(user, None)}/bin:/usr/bin:/bin"
    variables = {"STRIPE": "rk_live_abc", "OMP_NUM_THREADS": "7", "PATH": path}
    assert (
        user("snapshot", "--out", "out/good.json", "--variable", "BACKEND", BACKEND="steady_one", **variables).code == 0
    )
    snapshot = json.loads((user.folder / "out/good.json").read_text())
    assert (snapshot["env"]["OMP_NUM_THREADS"], snapshot["env"]["BACKEND"]) == ("7", "steady_one")
    assert "STRIPE" in snapshot["hidden_env"]
    snapshot["machine"], snapshot["env"], snapshot["hidden_env"] = None, {"BACKEND": "steady_one"}, []
    user.write("good.json", json.dumps(snapshot))
    command = ['env; echo "$STRIPE"; [ "${BACKEND#broken}" = "$BACKEND" ]']
    done = user(*arguments(user, "good.json", "here", command=command), BACKEND="broken_one", **variables)
    assert list_changes(done) == [[("env", "BACKEND", "steady_one", "broken_one", None, None)]]
    assert done.json["causes"][0]["fix"] == "export BACKEND=steady_one"
    assert "rk_live_abc" not in done.err + read_everything(user.folder / ".envdoctor", user.folder / "out")


def test_a_secret_in_a_matrix_is_not_stored_and_a_replay_asks_for_it(user):
    done = user.run(
        f"""
        env: {{API_TOKEN: hunter22, MODE: fast}}
        artifacts: log.gz
        run: |
          echo $API_TOKEN --token {TOKEN} | tee >(gzip > log.gz)
          sleep 0.1; [ $API_TOKEN = hunter$((11 * 2)) ]
        """
    )
    assert (done.cell["outcome"], done.cell["recipe"]["env"]) == ("pass", {"MODE": "fast"})
    everything = read_everything(user.folder / "reports")
    assert "hunter22" not in everything and TOKEN not in everything
    replay = ("matrix", "replay", "reports", "--engine", "local")
    assert "--allow-variable API_TOKEN" in user(*replay, API_TOKEN="hunter22").err
    assert user(*replay, "--allow-variable", "API_TOKEN", API_TOKEN="hunter22").code == 0
    assert "variable API_TOKEN: its value is not stored" in user(*replay).out
