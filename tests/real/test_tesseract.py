import os
import shutil
from pathlib import Path

import pytest

from envdoctor.settings import shipped
from tests.check.cases import PASTES
from tests.real.matrix_runs import run_variant
from tests.real.tesseract_source import VERSION, create_repository_without_check

pytestmark = pytest.mark.slow

needs_models = pytest.mark.skipif(
    not os.environ.get("ENVDOCTOR_DOWNLOADS"), reason="ENVDOCTOR_DOWNLOADS must name a folder with the three models"
)


@pytest.fixture
def tesseract(run_shipped):
    return run_shipped("tesseract", "docker")


@needs_models
def test_it_agrees_with_its_truth(tesseract):
    assert tesseract.disagreements() == {}
    assert tesseract.done.code == 0


def test_the_alpha_is_unavailable_without_its_remote(tesseract):
    for cell in tesseract.cells(tesseract="5.0.0-alpha"):
        assert cell["outcome"] == "unavailable"
    assert "tesseract-ocr/tesseract.git" in tesseract.cell(tesseract="5.0.0-alpha", model="system")["summary"]


def test_the_fragment_builds_a_tesseract_that_crashes(docker_user, tmp_path_factory):
    local = {
        "https://github.com/tesseract-ocr/tesseract.git": str(
            create_repository_without_check(tmp_path_factory.mktemp("git"))
        ),
        "5.0.0-alpha-20210401": VERSION,
        "5.0.0-alpha": VERSION,
    }
    only = ("--only", f"tesseract={VERSION}", "--only", "model=system,none")
    measured = run_variant(docker_user, "tesseract", local, *only)
    crash = measured.cell(model="system")
    assert (crash["outcome"], crash["signal"], crash["process"]) == ("crash", "SIGSEGV", "lstmtraining")
    assert "tesseract::NetworkIO::Transpose" in crash["frames"]
    assert measured.cell(model="none")["outcome"] == "pass"
    assert not run_variant(docker_user, "tesseract", local, *only).done.built


@needs_models
def test_a_report_from_make_is_told_the_model_to_use(tesseract):
    answer = tesseract.check(PASTES["tesseract-make"])
    assert (answer["verdict"], answer["values"]) == ("broken", {"tesseract": "4.1.1", "model": "system"})
    assert {"model": "tessdata_best"} in [fix["change"] for fix in answer["fixes"]]


@needs_models
def test_a_report_that_names_the_good_model_is_not_told_to_use_it(tesseract):
    answer = tesseract.check(PASTES["tesseract-gdb"])
    assert (answer["verdict"], answer["fixes"]) == ("unknown", [])
    said = " ".join(answer["text"])
    assert "Same stack, different configuration" in said
    assert "Start from the tessdata_best" not in said


@needs_models
@pytest.mark.skipif(not shutil.which("lstmtraining"), reason="this machine has no tesseract")
def test_with_the_report_as_known_debians_model_ends_at_tessdata_best(docker_user):
    assert docker_user("matrix", "run", "tesseract.yaml", "--only", "tesseract=5.3.0").code == 0
    shutil.copy(shipped("matrices") / "tesseract/Makefile", docker_user.folder)
    [model] = Path("/usr/share/tesseract-ocr").glob("*/tessdata/eng.traineddata")
    command = ("make", "training", f"START_MODEL={model}")
    done = docker_user("diagnose", "--known", "reports", "--json", "--", *command, OMP_THREAD_LIMIT=1)
    [cause] = done.json["causes"]
    assert [(change["kind"], change["name"]) for change in cause["changes"]] == [("file", str(model))]
    assert "tessdata_best" in cause["fix"], done.err
