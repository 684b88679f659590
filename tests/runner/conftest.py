import pytest

from envdoctor import load
from envdoctor.runner.options import ProgressListener, RunOptions
from envdoctor.runner.plan import make_plan
from envdoctor.runner.run import run_plan


@pytest.fixture
def load_text(tmp_path):
    def load_text(text):
        (tmp_path / "m.yaml").write_text(text)
        return load(tmp_path / "m.yaml")

    return load_text


@pytest.fixture
def run(tmp_path, load_text):
    """Run a matrix, given as text, on a fake engine. Every run of a test writes to the same site."""

    def run(text, engine, listener=None, **options):
        options = RunOptions(**{"out": tmp_path / "site"} | options)
        return run_plan(make_plan(load_text(text), options), options, listener or ProgressListener(), engine)

    return run


@pytest.fixture
def no_site(monkeypatch):
    """Skip the report, which takes most of the time of a fake run."""
    monkeypatch.setattr("envdoctor.report.site.write.write_site", lambda *_, **__: None)
