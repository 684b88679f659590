import pytest

from tests.check.cases import PASTES
from tests.real.matrix_runs import run_variant

pytestmark = pytest.mark.slow

_STACK_OF_ANOTHER_OP = """\
#0  0x00007fff9d2b7e31 in words::TokenizeShape(tensorflow::shape_inference::InferenceContext*) () from ./words.so
#1  0x00007fff9d2b62b0 in ?? () from ./words.so
#2  0x00007fffb8e9735d in tensorflow::shape_inference::InferenceContext::Run(std::function<void ()> const&) ()
"""


@pytest.mark.parametrize("engine", ["local", "docker"])
def test_the_compiler_matrix_agrees_with_its_truth(run_shipped, engine):
    measured = run_shipped("tensorflow-gxx", engine)
    assert measured.disagreements() == {}
    assert measured.done.code == 0
    for cell in measured.cells(tensorflow="1.14.0", python="3.6")[1:]:
        assert "tensorflow::shape_inference::InferenceContext::Run" in cell["frames"]


@pytest.mark.parametrize(("engine", "reason"), [("local", "needs a container engine"), ("docker", "ubuntu:18.04")])
def test_the_oldest_compiler_says_why_it_is_unavailable(run_shipped, engine, reason):
    for cell in run_shipped("tensorflow-gxx", engine).cells(gxx="4.8"):
        assert cell["outcome"] == "unavailable"
        assert reason in cell["summary"]


def test_a_distributions_compiler_builds_against_condas_python(docker_user):
    debian = {"ubuntu:18.04": "debian:bullseye-slim", "g++-4.8": "g++-10", "      4.8:": "      10:"}
    debian["gxx: 4.8"] = "gxx: 7.3"  # these entries must still name a value
    only = ("--only", "gxx=10", "--only", "python=3.6", "--only", "tensorflow=1.13.1,1.14.0")
    measured = run_variant(docker_user, "tensorflow-gxx", debian, *only)
    assert measured.done.outcomes == {
        "tensorflow=1.13.1,python=3.6,gxx=10": "pass",
        "tensorflow=1.14.0,python=3.6,gxx=10": "crash",
    }
    assert measured.done.code == 0


def test_a_report_on_an_old_nightly_gets_its_neighbour(run_shipped):
    answer = run_shipped("tensorflow-gxx", "local").check(PASTES["tensorflow-nightly"])
    assert answer["verdict"] == "unknown"
    assert answer["values"] == {"tensorflow": "1.14.1-dev20190412", "gxx": "7.3.0"}
    assert "built with g++ 4.8.5" in " ".join(answer["text"])


def test_the_crash_is_recognised_in_another_op(run_shipped):
    answer = run_shipped("tensorflow-gxx", "local").check(_STACK_OF_ANOTHER_OP)
    assert (answer["verdict"], answer["finding"]["outcome"]) == ("depends", "crash")


def test_nightlies_need_a_current_compiler(run_shipped):
    measured = run_shipped("tf-nightly", "local")
    versions = measured.done.json["axes"]["tensorflow"]
    assert sorted(".dev" in version for version in versions) == [False, True, True, True]
    assert [cell["outcome"] for cell in measured.cells(gxx="latest")] == ["pass"] * 4
    for cell in measured.cells(gxx="7.3"):
        assert cell["outcome"] == "build-failed"
        assert "requires GCC" in cell["summary"]
    assert measured.done.code == 0
