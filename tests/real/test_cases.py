"""Publicly reported bugs, with no `expect` to help: outcomes as measured without envdoctor, and findings."""

from pathlib import Path

import pytest

from tests.real.matrix_runs import MatrixRun

pytestmark = pytest.mark.slow

CASES = Path(__file__).parent / "cases"
FINDINGS = {
    "click-ascii-locale": [("fail", {"python": ["3.6"], "LANG": ["none", "C", "en_US.UTF-8"]})],
    "flask-as-of-date": [("fail", {"as_of": ["2023-09-30", "2024-06-01"]})],
    "jsonyx-none-refcount": [("crash", {"python": ["3.10", "3.11"], "jsonyx": ["2.2.0"]})],
    "lightgbm-libgomp": [("fail", {"libgomp1": ["none"]})],
    "packaging-bisect": [("fail", {"packaging": ["22.0", "23.0", "23.1", "23.2", "24.0", "24.1", "24.2", "25.0"]})],
    "pandas-freezegun": [("crash", {"pandas": ["3.0.0"]}), ("timeout", {"pandas": ["2.3.3"]})],
    "protobuf-envvar": [
        ("fail", {"protobuf": ["4.21.1", "4.25.3"], "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": ["none"]})
    ],
    "shm-sigbus": [("crash", {"shm": ["64M"]})],
}


@pytest.mark.parametrize("name", FINDINGS)
def test_a_case_agrees_with_its_truth_and_names_its_cause(anywhere, name):
    if (name, anywhere.engine) == ("lightgbm-libgomp", "local"):
        pytest.skip("it needs a base image")
    done = anywhere("matrix", "run", CASES / name, "--engine", anywhere.engine, "--json", timeout=3600)
    assert MatrixRun(anywhere, name, done).disagreements() == {}
    found = [(finding["outcome"], finding["when"]) for finding in done.json["findings"]]
    assert sorted(found, key=lambda finding: finding[0]) == FINDINGS[name]
    if name == "flask-as-of-date":
        assert done.cells["as_of=2023-09-30"]["fixes"][0]["packages"]["werkzeug"][0] == "3.0.0"


def test_bisect_finds_packaging_22_in_seven_cells(user):
    arguments = (CASES / "packaging-bisect", "--axis", "packaging", "--engine", "local", "--json")
    found = user("matrix", "bisect", *arguments).json
    assert (found["before"], found["after"]) == ("21.3", "22.0")
    assert found["runs"] <= 7
