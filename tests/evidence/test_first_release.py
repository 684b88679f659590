"""Reading a log better than the first release did is not a change in the cell."""

import platform
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.integration


@pytest.fixture
def project(user):
    shutil.copytree(Path(__file__).with_name("first-release"), user.folder, dirs_exist_ok=True)
    (user.folder / "reports").mkdir()
    (user.folder / "reports/.envdoctor-site").touch()
    (user.folder / "stored").rename(user.folder / "reports/m")
    if user.results()["host"]["arch"] != platform.machine():
        pytest.skip("results from another platform are not compared")
    return user


def run_matrix(user, *options):
    return user("matrix", "run", "m.yaml", "--engine", "local", "--json", *options)


@pytest.mark.parametrize("with_logs", [True, False])
def test_a_new_signature_is_no_change(project, with_logs):
    old = {cell["id"]: cell["signature"] for cell in project.results()["cells"]}
    if not with_logs:
        shutil.rmtree(project.folder / "reports/m/logs")
    assert project("matrix", "replay", "reports/m", "case=pool", "--engine", "local", "--json").json["same"]
    done = run_matrix(project)
    assert {name: cell["signature_v1"] for name, cell in done.cells.items()} == old
    assert [name for name, cell in done.cells.items() if cell["signature"] == old[name]] == ["case=plain"]
    assert done.json["changes"] == []
    assert run_matrix(project).json["changes"] == []


def test_another_failure_is_a_change_even_if_the_first_release_could_not_tell(project):
    for name, old, new in (("collect", "lamp", "shade"), ("survived", "corrupt", "missing"), ("plain", "lamp", "wick")):
        log = project.folder / f"logs/{name}.txt"
        log.write_text(log.read_text().replace(old, new))
    changes = run_matrix(project).json["changes"]
    assert {(change["kind"], change["cell"]) for change in changes} == {
        ("changed", f"case={name}") for name in ("collect", "survived", "plain")
    }


def test_a_kept_cell_is_read_again(project):
    cells = run_matrix(project, "--only", "case=plain").cells
    assert cells["case=collect2"]["summary"] == "ModuleNotFoundError: No module named 'bulb'"


def test_replay_reads_the_stored_log_again(project):
    """The log is replaced with another collection error, which had the same signature in the first release."""
    [cell] = [cell for cell in project.results()["cells"] if cell["id"] == "case=collect"]
    project.write(f"reports/m/{cell['attempts'][0]['log']}", project.log(cell).replace("lamp", "shade"))
    done = project("matrix", "replay", "reports/m/results.json", "case=collect", "--engine", "local", "--json")
    assert (done.json["same"], done.code) == (False, 1)
