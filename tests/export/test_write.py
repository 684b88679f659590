import pytest

from envdoctor.engines.common import Resolvers
from envdoctor.errors import EnvdoctorError
from envdoctor.export.write import export_cell
from envdoctor.matrix.recipe import EnvironmentSpec, FileRef, Recipe, Requirements
from envdoctor.outcome import Outcome
from envdoctor.privacy.redaction import is_public
from envdoctor.results.model import Attempt, CellResult, Host, Lock, Results
from envdoctor.runner.options import RunOptions

NOW = "2026-01-01T00:00:00Z"
PYTHON = {"python": "3.12.1"}


@pytest.fixture
def export(tmp_path):
    def write(recipe, lock, outcome=Outcome.FAIL, exit=1, log="", caveats=()):
        attempts = [Attempt(outcome, exit)]
        cell = CellResult("", {}, NOW, outcome, recipe=recipe, lock=lock, platform="linux/arm64", attempts=attempts)
        cell.caveats.extend(caveats)
        results = Results(name="m", started=NOW, host=Host("linux", "aarch64"), axes={}, cells=[cell])
        export_cell(results, cell, log, Resolvers.create(RunOptions().settings), tmp_path / "out")
        return {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}

    return write


@pytest.mark.parametrize(
    "url",
    [
        "/srv/wheels",
        "file:///srv/a.whl",
        "http://127.0.0.1:1/a",
        "http://mirror/a",
        "https://a.org/${TOKEN}/",
        "",
        "http://10.0.0.5/simple",
        "http://192.168.1.2:3141/a",
        "https://pypi.corp.internal/a",
        "http://nas.local/a",
    ],
)
def test_an_address_that_others_cannot_use(url):
    assert not is_public(url)


def test_private_indexes_and_credentials_are_left_out(export, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:hunter22@mirror.corp.example/simple")
    pip = Requirements(named=("a",), options=("--find-links /srv/wheels",))
    indexes = ("https://nightly.example.org/simple", "https://mirror.corp.example/simple")
    spec = EnvironmentSpec(python="3.12", pip=pip, pip_index=indexes)
    lock = Lock(conda=PYTHON, pip={"a": "1.0"}, pip_pins=["a @ file:///srv/a-1.0-py3-none-any.whl"])
    files = export(Recipe("true", spec), lock, log="GET https://me:hunter22@mirror.corp.example/simple/a")
    for private in ("/srv", "hunter22", "corp"):
        assert private not in "".join(files.values())
    assert "a==1.0" not in files["run.sh"] and "URL_OF_A:?" in files["run.sh"]
    assert indexes[0] in files["run.sh"]
    assert "index is left out" in files["issue.md"]


def test_public_sources_are_fetched_at_their_commit(export):
    spec = EnvironmentSpec(python="3.12", sources={"p": FileRef(git="https://example.org/p.git", ref="main")})
    files = export(Recipe("true", spec), Lock(conda=PYTHON, commits={"p": "a" * 40}))
    assert f"origin {'a' * 40}" in files["Dockerfile"]
    assert "linux-aarch64" in files["Dockerfile"]


def test_a_hidden_crash_is_explained(export):
    assert "exits with 0" in export(Recipe("true"), Lock(), Outcome.CRASH, exit=0)["issue.md"]


@pytest.mark.parametrize("outcome", [Outcome.UNINSTALLABLE, Outcome.BUILD_FAILED, Outcome.UNAVAILABLE])
def test_a_cell_without_an_environment_is_refused(export, tmp_path, outcome):
    with pytest.raises(EnvdoctorError, match="no environment to export"):
        export(Recipe("true", EnvironmentSpec(python="3.12")), Lock(), outcome)
    assert not (tmp_path / "out").exists()


def test_the_report_mentions_nobody_and_starts_no_list(export):
    issue = export(Recipe("true"), Lock(), caveats=["@someone", "1. first"])["issue.md"]
    assert "@someone" not in issue
    assert "1\\. first" in issue
