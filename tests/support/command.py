"""Drive the installed command as a user does."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("envdoctor"))


@dataclass
class Done:
    """The exit code and the output of a finished command."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def cells(self):
        """Return the cells of the `--json` output, by id."""
        assert self.out, self.err
        return {cell["id"]: cell for cell in self.json["cells"]}

    @property
    def outcomes(self):
        return {name: cell["outcome"] for name, cell in self.cells.items()}

    @property
    def cell(self):
        [only] = self.cells.values()
        return only

    @property
    def built(self):
        """Return whether the command built any part of an environment."""
        return any(word in self.err for word in (": building ", ": installing ", ": running setup"))


@dataclass
class User:
    """Runs the command in a folder of its own. A variable set to None is unset."""

    folder: Path
    env: dict = field(default_factory=dict)
    engine: str = "local"

    def __call__(self, *arguments, stdin="", timeout=500, **env):
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=self.variables(env),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return Done(done.returncode, done.stdout, done.stderr)

    def start(self, *arguments, through=(), **env):
        """Start the command in its own session, as a terminal does. `through` is a wrapper command."""
        return subprocess.Popen(
            [*map(str, through), COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=self.variables(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def variables(self, more):
        return {name: str(value) for name, value in (os.environ | self.env | more).items() if value is not None}

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def run(self, matrix, *options, **env):
        """Write m.yaml and run it."""
        self.write("m.yaml", matrix)
        return self("matrix", "run", "m.yaml", "--engine", self.engine, "--json", *options, **env)

    def results(self, name="m", out="reports"):
        return json.loads((self.folder / out / name / "results.json").read_text())

    def log(self, cell, name="m"):
        return (self.folder / "reports" / name / cell["attempts"][0]["log"]).read_text()


def wait_until(condition, seconds=300):
    """Poll until `condition` returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out while waiting"
        time.sleep(0.05)
    return found


def stretch(seconds):
    """Return a time limit that a test both waits for and must get some work done in: longer on a busy machine."""
    return seconds * max(1, int(os.getloadavg()[0] / os.cpu_count()))
