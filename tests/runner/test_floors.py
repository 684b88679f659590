"""The search for lower bounds in a whole run, on the fake engine."""

import signal
import threading
import time

import pytest
from msgspec.structs import replace

from envdoctor.results.model import Lock, RaisedFloor
from envdoctor.runner.run import Interrupted
from tests.support.command import stretch
from tests.support.fake_engine import FakeEngine

MATRIX = "pip: lamp>=1\nrun: repro\naxes: {resolution: [lowest-direct, highest]}"


class Lamps(FakeEngine):
    """Installs one of the releases 1 to 40, which work from 13 on. Ctrl-C comes at the release `interrupt_at`."""

    def __init__(self, interrupt_at=None):
        super().__init__({"13+": "pass", "old": "fail"})
        self.installed = []
        self._interrupt_at = interrupt_at

    def prepare(self, recipe, progress):
        spec = recipe.environment
        version = "40" if spec.resolution == "highest" else (*spec.pip.named, *spec.pip.constraints)[-1][6:]
        self.installed.append(version)
        if version == self._interrupt_at:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(stretch(0.05))
        return replace(super().prepare(recipe, progress), lock=Lock(pip={"lamp": version}))

    def attempt(self, environment, recipe, steps):
        cell = "13+" if int(environment.lock.pip["lamp"]) >= 13 else "old"
        return super().attempt(environment, replace(recipe, run=cell), steps)


@pytest.fixture(autouse=True)
def releases(monkeypatch, no_site):
    monkeypatch.setattr("envdoctor.runner.floors.list_versions", lambda *_: list(map(str, range(1, 40))))


def test_resume_goes_on_with_an_interrupted_search(run):
    first, second, third = Lamps(interrupt_at="15"), Lamps(), Lamps()
    with pytest.raises(Interrupted) as interruption:
        run(MATRIX, first, jobs=1)
    assert "was not finished" in interruption.value.results.cells[0].caveats[0]

    lowest = run(MATRIX, second, resume=True).cells[0]
    assert (lowest.floors, lowest.caveats) == ([RaisedFloor("lamp", "13", "12", "lamp>=1")], [])
    assert set(first.installed[:-1]) & set(second.installed) <= {"1"}, "only the failing cell is confirmed again"

    assert run(MATRIX, third, resume=True).cells[0].floors == lowest.floors
    assert third.installed == []
