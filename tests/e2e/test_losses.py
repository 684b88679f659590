"""envdoctor replaces only what it wrote, and nobody has changed."""

import re
import resource
import subprocess

import pytest

from tests.e2e.test_diagnose import arguments, make_venv
from tests.support.command import COMMAND

MODE = ['[ -z "$MODE" ]']


def find_report(text):
    return re.search(r"Report: (.*)/index.html", text)[1]


@pytest.mark.slow
def test_an_edited_matrix_of_a_diagnosis_is_kept_and_an_unchanged_one_is_replaced(user):
    make_venv(user, None)
    found = arguments(user, ".venv", ".venv", "--bad-env", "MODE=new", command=MODE)
    mistyped = arguments(user, ".venv", ".venv", command=["pyhton"])
    assert [find_report(user(*words).err) for words in (mistyped, found)] == [".envdoctor/diagnosis"] * 2
    matrix = user.folder / ".envdoctor/diagnosis/matrix.yaml"
    edited = matrix.read_text().replace("600s", "5s")
    matrix.write_text(edited)
    assert find_report(user(*mistyped).err) == ".envdoctor/diagnosis-2"
    assert matrix.read_text() == edited


def test_two_diagnoses_at_once_both_survive(user, tmp_path_factory):
    make_venv(user, None)
    started = tmp_path_factory.mktemp("started")
    both = f"until [ -e {started}/one -a -e {started}/two ]; do sleep 0.1; done"
    runs = {
        name: arguments(user, ".venv", ".venv", command=[f"touch {started}/{name}; {both}"]) for name in ("one", "two")
    }
    processes = {name: user.start(*words) for name, words in runs.items()}
    folders = {name: find_report(process.communicate(timeout=200)[1]) for name, process in processes.items()}
    for name, folder in folders.items():
        assert f"touch {started}/{name}" in (user.folder / folder / "issue.md").read_text()


@pytest.mark.parametrize("name", ["index.html", "__init__.py", "feed.xml", "site.json", "m/logs/notes.txt"])
def test_a_folder_of_the_users_does_not_become_a_site(user, name):
    own = user.write(f"reports/{name}", "mine")
    done = user.run("run: 'true'")
    assert (done.code, "Choose another --out" in done.err) == (2, True)
    assert [path for path in (user.folder / "reports").rglob("*") if path.is_file()] == [own]
    assert own.read_text() == "mine"


def test_what_the_user_adds_to_a_site_or_changes_in_it_stays(user):
    matrix = "files: {project: .}\nrun: test -e project/reports/sales.py && test ! -e project/reports/m"
    user.write("reports/sales.py", "")
    assert user.run(matrix).code == 0
    page = user.folder / "reports/index.html"
    edited = re.sub(r"<!-- Written.*", "", page.read_text().replace("<body>", "<body>Welcome"))
    page.write_text(edited)
    notes = [user.write(f"reports/m/{name}", "mine") for name in ("logs/notes.txt", "data/own.js", "artifacts/a.png")]
    done = user.run(matrix, "--keep", "1")
    assert (done.code, page.read_text()) == (0, edited)
    assert "index.html is not as envdoctor wrote it" in done.err
    assert all(path.exists() for path in notes)


@pytest.mark.parametrize("option", ["--junit", "--markdown"])
def test_an_extra_format_replaces_only_its_own_file(user, option):
    assert [user.run("run: 'true'", option, "out.txt").code for _ in range(2)] == [0, 0]
    own = user.write("README.md", "mine")
    assert (user.run("run: 'true'", option, own).code, own.read_text()) == (2, "mine")


def test_a_snapshot_replaces_only_a_snapshot_and_never_with_a_part(user):
    own = user.write("app.py", 'print("envdoctor_snapshot")')
    assert (user("snapshot", "--out", own).code, own.read_text()) == (2, 'print("envdoctor_snapshot")')
    assert [user("snapshot", "--out", "mine.json").code for _ in range(2)] == [0, 0]
    before = {path: path.read_bytes() for path in user.folder.iterdir()}

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    words = [COMMAND, "snapshot", "--out", "mine.json"]
    assert subprocess.run(words, cwd=user.folder, preexec_fn=fill_disk, capture_output=True).returncode == 3
    assert {path: path.read_bytes() for path in user.folder.iterdir()} == before


def test_an_edited_build_context_is_kept(user):
    user.write("matrix.yaml", "apt: jq\nrun: jq")
    words = ("matrix", "expand", "--dockerfiles", "contexts")
    assert [user(*words).code for _ in range(2)] == [0, 0]
    [dockerfile] = user.folder.glob("contexts/*/Dockerfile")
    dockerfile.write_text("FROM mine")
    assert (user(*words).code, dockerfile.read_text()) == (3, "FROM mine")
