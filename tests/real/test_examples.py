import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["jinja2-markupsafe", "numpy-remainder", "gxx-missing-return"])
def test_an_example_agrees_with_its_truth(run_shipped, name):
    measured = run_shipped(name, "local")
    assert measured.disagreements() == {}
    assert measured.done.code == 0


@pytest.mark.parametrize(
    "banner", ["g++ (Debian 12.4.0-1) 12.4.0", "gcc version 12.4.0 (GCC)", "g++-12 (Homebrew GCC 12.4.0) 12.4.0"]
)
def test_a_compiler_and_its_flag_are_read_from_a_report(run_shipped, banner):
    answer = run_shipped("gxx-missing-return", "local").check(f"{banner}\n$ make CXXFLAGS='-g -O2'\n")
    assert (answer["verdict"], answer["values"]) == ("broken", {"gxx": "12.4.0", "opt": "-O2"})
