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
