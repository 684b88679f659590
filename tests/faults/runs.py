"""Start runs that a test can interrupt, and check what must be true after any fault."""

import json
import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from envdoctor.engines.docker.containers import OWNER
from envdoctor.results.document import decode, log_path
from envdoctor.results.store import read_latest
from tests.support.command import Done, wait_until

RESTRICTED = [sys.executable, "-I", str(Path(__file__).with_name("restricted.py"))]


class Run:
    """A running `matrix run m.yaml`. `through` is a wrapper command that starts it."""

    started = []

    def __init__(self, user, *options, through=(), **env):
        words = ["matrix", "run", "m.yaml", "--engine", user.engine, "--json", *options]
        self.process = user.start(*words, through=through, **env)
        self.started.append(self)
        self.user, self.lines, self._out = user, [], []
        self._readers = [
            threading.Thread(target=_collect, args=pair, daemon=True)
            for pair in ((self.process.stderr, self.lines), (self.process.stdout, self._out))
        ]
        for reader in self._readers:
            reader.start()

    @property
    def announced(self):
        """The cells that the user was told are finished, with their outcomes."""
        return dict(re.findall(r"^\[\d+/\d+\] (\S+)  ([\w-]+)", "".join(self.lines), re.MULTILINE))

    def wait_for(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None, 300)

    def signal(self, number):
        """Send a signal to the whole process group, as a terminal does."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, number)

    def finish(self, seconds=300):
        self.process.wait(seconds)
        for reader in self._readers:
            reader.join(60)
        err = "".join(self.lines)
        assert "Traceback (most recent call last)" not in err, err
        return Done(self.process.returncode, "".join(self._out), err)


def _collect(stream, lines):
    with stream:
        for line in stream:
            lines.append(line)


def read_stored_cells(folder):
    """Check that every file in a matrix's folder is complete, and return the cells by id."""
    for path in (*folder.glob("results.json"), *folder.glob("runs/[!.]*")):
        decode(path.read_bytes(), path)
    for path in folder.glob("unfinished/[!.]*"):
        json.loads(path.read_bytes())
    for path in folder.glob("logs/[!.]*"):
        assert log_path(path.read_bytes().decode()) == f"logs/{path.name}"
    for path in (*folder.glob("index.html"), *folder.parent.glob("index.html")):
        assert "</html>" in path.read_text()[-200:]
    assert not list(folder.glob("*.damaged-*"))
    results = read_latest(folder)
    cells = {cell.id: cell for cell in results.cells} if results else {}
    assert all((folder / attempt.log).is_file() for cell in cells.values() for attempt in cell.attempts)
    return cells


def read_outcomes(folder):
    return {name: cell.outcome for name, cell in read_stored_cells(folder).items()}


def list_processes(user):
    """Return the user's supervisors, builds and repros, which all have a TMPDIR under the user's."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(str(user.folder / "tmp")):
                found.append(process)
    return found


def list_containers(run, client):
    containers = client.api.containers(all=True, filters={"label": OWNER})
    return [container for container in containers if f":{run.process.pid}:" in container["Labels"][OWNER]]


def assert_nothing_runs(run, client=None):
    wait_until(lambda: not list_processes(run.user))
    if client:
        wait_until(lambda: all(container["State"] != "running" for container in list_containers(run, client)))
    else:
        assert not list((run.user.folder / "tmp").glob("envdoctor-*"))
