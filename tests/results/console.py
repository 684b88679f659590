"""The command inside the test's own process, for tests that run it many times or must set its clock."""

import logging
from datetime import UTC, datetime, timedelta

from envdoctor import read_results
from envdoctor.cli.main import main
from envdoctor.util import clock
from tests.support.command import Done


class Console:
    """Each command starts a minute after the last."""

    def __init__(self, folder, monkeypatch, capfd):
        self.folder, self._monkeypatch, self._capfd = folder, monkeypatch, capfd
        self.now = datetime.now(UTC).replace(microsecond=0)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(clock, "now", lambda: self.now)
        for name in ("handlers", "level"):
            monkeypatch.setattr(logging.getLogger("envdoctor"), name, getattr(logging.getLogger("envdoctor"), name))

    def __call__(self, *arguments, **env):
        self.wait(minutes=1)
        with self._monkeypatch.context() as patch:
            for name, value in env.items():
                patch.setenv(name, value)
            code = main(list(map(str, arguments)))
        return Done(code, *self._capfd.readouterr())

    def wait(self, **span):
        self.now += timedelta(**span)

    def run(self, matrix, out="site", *options, **env):
        (self.folder / "m.yaml").write_text(matrix)
        return self("matrix", "run", "m.yaml", "--engine", "local", "--out", out, *options, **env)

    def merge(self, *arguments):
        return self("report", "merge", *arguments, "--out", "site")

    def results(self, folder="site/m"):
        return read_results(self.folder / folder)

    def cells(self, folder="site/m"):
        return {cell.id: cell for cell in self.results(folder).cells}

    def changes(self):
        return [(change.kind, change.cell) for change in self.results().changes]

    def runs(self):
        return sorted(self.folder.glob("site/m/runs/*.json"))
