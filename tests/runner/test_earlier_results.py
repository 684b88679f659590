"""Which stored cells a run takes as its own."""

import pytest

from envdoctor import load, read_results
from envdoctor.errors import EnvdoctorError
from envdoctor.runner.options import ProgressListener, RunOptions
from envdoctor.runner.plan import make_plan
from envdoctor.runner.run import run_plan
from tests.support.fake_engine import FakeEngine

pytestmark = pytest.mark.usefixtures("no_site")


def test_swapped_axes_are_the_same_cells(run):
    a, b = "a: {env: A, values: [1, none]}", "b: {env: B, values: [1, none]}"
    rest = "run: '{{ a }} {{ b }}'\n"
    run(f"axes: {{{a}, {b}}}\n{rest}", FakeEngine({"1 1": "fail"}))
    engine = FakeEngine()
    results = run(f"axes: {{{b}, {a}}}\n{rest}", engine, resume=True)
    assert (engine.calls, results.changes) == ([], [])
    assert [cell.id for cell in results.cells] == ["b=1,a=1", "b=1,a=none", "b=none,a=1", "b=none,a=none"]
    results = run(f"axes: {{{a}, {b}}}\n{rest}", engine)
    assert [(change.kind, change.cell) for change in results.changes] == [("fixed", "a=1,b=1")]


def run_file(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    options = RunOptions(out="site")
    return run_plan(make_plan(load(path), options), options, ProgressListener(), FakeEngine())


def test_another_file_with_the_same_stem_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = run_file(tmp_path / "one/m.yaml", "axes: {a: [1]}\nrun: x{{ a }}")
    with pytest.raises(EnvdoctorError, match=r'one/m\.yaml.*its own "name"'):
        run_file(tmp_path / "two/m.yaml", "axes: {b: [1]}\nrun: x{{ b }}")
    assert read_results(tmp_path / "site/m") == first


def test_retiring_every_cell_is_not_silent(run, caplog):
    run("axes: {a: [1]}\nrun: x{{ a }}", FakeEngine())
    run("axes: {a: [1, 2]}\nrun: x{{ a }}", FakeEngine())
    assert not caplog.text
    run("axes: {b: [1]}\nrun: x{{ b }}", FakeEngine())
    assert "all are retired" in caplog.text
