"""A suite and a sum whose tests and values were measured without envdoctor."""

import json
from pathlib import Path

import pytest

from tests.real.matrix_runs import MatrixRun

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


def run_case(user, name):
    run = MatrixRun(user, name, user("matrix", "run", HERE / "cases" / name, "--engine", user.engine, "--json"))
    assert run.disagreements() == {}
    truth = json.loads((HERE / "truths" / f"{name}.json").read_text())
    return run, [(run.cell(**expected["values"]), expected) for expected in truth["cells"]]


def test_three_changes_in_httpx_get_three_findings(user):
    run, pairs = run_case(user, "httpx-suite-partial")
    for cell, expected in pairs:
        assert [test["name"].partition("::")[2] for test in cell["tests"]["failures"]] == expected["failed_tests"]
        assert cell["tests"]["passed"] == expected["passed"]
    assert [(finding["tests"], finding["when"]["httpx"]) for finding in run.done.json["findings"]] == [
        (["test_client.py::test_space_in_query"], ["0.24.1", "0.27.2"]),
        (["test_client.py::test_app_shortcut"], ["0.28.1"]),
        (["test_client.py::test_json_body"], ["0.28.1"]),
    ]
    answer = run.check("httpx==0.28.1\nFAILED test_client.py::test_json_body - assert b'{\"n\":1}' == b'{\"n\": 1}'")
    assert answer["matched"] and answer["finding"]["tests"] == ["test_client.py::test_json_body"]


def test_a_sum_changes_in_python_3_12(user):
    run, pairs = run_case(user, "sum-float-drift")
    assert [cell["measurements"]["balance"] for cell, _ in pairs] == [expected["balance"] for _, expected in pairs]
    [variation] = run.done.json["variations"]
    assert [group["when"]["python"] for group in variation["groups"]] == [["3.10.13", "3.11.7"], ["3.12.1", "3.13.0"]]
    options = ("--axis", "python", "--measure", "balance", "--engine", "local", "--json")
    found = user("matrix", "bisect", HERE / "cases/sum-float-drift", *options).json
    assert (found["before"], found["after"]) == ("3.11.7", "3.12.1")
