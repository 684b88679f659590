from msgspec.structs import replace

from envdoctor.evidence.model import StepResult
from envdoctor.evidence.old_results import update_signatures
from tests.evidence.test_installers import CYTHON, read_log
from tests.support.fake_engine import FakeEngine


def test_a_stored_cell_that_has_pips_remark_is_read_again(run, tmp_path):
    log = read_log("pip-pyyaml541")
    results = run("run: x", FakeEngine({"x": StepResult(1, output=log, stderr=log, traced=True)}))
    [cell] = results.cells
    old = replace(cell, summary="error: subprocess-exited-with-error", signature=cell.signature_v1)
    [updated] = update_signatures(replace(results, cells=[old]), tmp_path / "site").cells
    assert (updated.summary, updated.signature) == (CYTHON, cell.signature)


def test_a_log_that_links_to_another_file_is_not_read(run, tmp_path):
    results = run("run: x", FakeEngine({"x": StepResult(1, output=read_log("pip-pyyaml541"), traced=True)}))
    [cell] = results.cells
    log = tmp_path / "site" / results.name / cell.attempts[0].log
    old = replace(results, cells=[replace(cell, summary="hint: old", signature=cell.signature_v1)])
    assert update_signatures(old, tmp_path / "site") != old
    log.symlink_to(log.rename(tmp_path / "private.txt"))
    assert update_signatures(old, tmp_path / "site") == old
