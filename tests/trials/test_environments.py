"""A trial's environment costs only its difference."""

import pytest

from envdoctor.errors import Uninstallable
from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.trials.environments import InstallPlan, WorkspacePool

MANY = {f"p{number}": f"p{number}==1" for number in range(300)}


class RecordingWorkspace:
    """Stands for both the engine and its one workspace."""

    is_reusable = True

    def __init__(self):
        self.scripts = []

    def open_workspace(self, recipe, progress):
        return self

    def install(self, command):
        self.scripts.append(command.script.splitlines()[:-1])
        if "==broken" in command.script:
            raise Uninstallable("no such release")
        return StepResult(0, installed={"p1": {"shares": {"p2": False}}, "p2": {"shares": {"p1": False}}})

    def attempt(self, recipe, steps):
        pass


@pytest.fixture
def use(monkeypatch):
    """Run a trial with some pins replaced, and return the lines of the latest install script."""
    monkeypatch.delenv("PIP_NO_INDEX", raising=False)
    workspace = RecordingWorkspace()
    pool = WorkspacePool(workspace, {}, 1, print)

    def use(**changes):
        pins = {name: pin for name, pin in (MANY | changes).items() if pin}
        pool.attempt(InstallPlan("3.12", (), pins), Recipe("true"), [])
        return workspace.scripts[-1]

    use()
    return use


def test_only_the_changed_package_is_installed(use):
    assert use(p7="p7==2") == ["uv pip uninstall p7", "uv pip install --no-deps p7==2"]


def test_a_package_that_shares_files_with_a_removed_one_is_installed_again(use):
    assert use(p1=None) == ["uv pip uninstall p1 p2", "uv pip install --no-deps p2==1"]


def test_a_failed_install_is_repaired_by_the_next_trial(use):
    with pytest.raises(Uninstallable):
        use(p7="p7==broken")
    assert use() == ["uv pip uninstall p7", "uv pip install --no-deps p7==1"]
