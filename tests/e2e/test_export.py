"""`matrix export` with uv, and what an export may hold. tests/real/test_export.py builds the Dockerfiles."""

import functools
import os
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.command import User, stretch

REPRO = """\
import ctypes, os, resource, sys, time
import six
print(six.__version__, oct(os.umask(0)), resource.getrlimit(resource.RLIMIT_NOFILE)[0], open("built").read().strip())
print(repr(os.environ["TEXT"]), os.environ.get("LANG"), os.environ.get("MINE"), six.__file__, flush=True)
if sys.argv[1] == "crash":
    ctypes.string_at(0)
if sys.argv[1] == "hang":
    time.sleep(60)
print("wrong" if sys.argv[1] == "silent" else "\\x1b[1mall\\x1b[0m well")
"""
HANG_SECONDS = stretch(1)
MATRIX = """
python: 3.12
pip: six==1.16.0
files: {run.sh: repro.py}
env: {TEXT: "it's $HOME `id`\\nline"}
machine: {umask: "077", open_files: 200}
build: echo made > built
run: python run.sh {{ how }}
output: '^all well$'
repeat: 1
axes:
  lang: {env: LANG, values: [none]}
  how: {values: {fine: , crash: , silent: , hang: {timeout: HANG_SECONDS}}}
""".replace("HANG_SECONDS", str(HANG_SECONDS))


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("export"))
    user.write("repro.py", REPRO)
    assert list(user.run(MATRIX).outcomes.values()) == ["pass", "crash", "fail", "timeout"]
    (user.folder / "repro.py").unlink()
    return user


def export(user, cell, out, source="reports"):
    done = user("matrix", "export", source, cell, "--out", out)
    assert done.code == 0, done.err
    return user.folder / out


@pytest.mark.parametrize(
    ("how", "code", "message"),
    [
        ("fine", 0, ""),
        ("crash", 139, "SIGSEGV"),
        ("silent", 1, "does not match"),
        ("hang", 124, f"after {HANG_SECONDS} s"),
    ],
)
def test_run_sh_ends_as_the_cell_did(measured, how, code, message):
    folder = export(measured, f"how={how}", how)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHON": sys.executable, "MINE": "1"}
    done = subprocess.run(["sh", folder / "run.sh"], env=variables, capture_output=True, text=True, timeout=300)
    assert (done.returncode, message in done.stderr) == (code, True), done.stderr
    assert done.stdout.startswith('1.16.0 0o77 200 made\n"it\'s $HOME `id`\\nline" None None ')
    assert not (folder / "Dockerfile").exists()


def test_the_report_from_a_url_has_the_evidence_and_nothing_of_this_machine(measured):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=measured.folder / "reports")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        folder = export(measured, "how=crash", "by-url", f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
    issue = (folder / "issue.md").read_text()
    for expected in ("SIGSEGV", "string_at", "pip six 1.16.0", "Change how to fine", "<environment>/lib/python3.12"):
        assert expected in issue
    everything = "".join(path.read_text() for path in folder.rglob("*") if path.is_file())
    for private in (os.environ["ENVDOCTOR_CACHE"], str(measured.folder), "127.0.0.1", "/envdoctor-"):
        assert private not in everything
    assert len(everything) < 12_000


def test_nothing_is_overwritten(measured):
    kept = measured.write("taken/notes.txt", "mine")
    for out in ("taken", "taken/notes.txt"):
        done = measured("matrix", "export", "reports", "how=crash", "--out", out)
        assert (done.code, "not an empty folder" in done.err) == (2, True)
    assert (list(kept.parent.iterdir()), kept.read_text()) == ([kept], "mine")
