"""`diagnose --measure`."""

import sys

import pytest


@pytest.mark.parametrize(
    ("command", "options", "code", "words"),
    [
        ("echo total $((300 % SIZE))", [], 0, "The value is 44, and 300 on the good side"),
        ("echo total $((300 % SIZE))", ["--tolerance", "10x"], 1, "by more than 10x"),
        ("echo total $(date +%N)", [], 3, "changes by itself"),
        ("echo sum 1", [], 3, "was not measured"),
    ],
)
def test_a_changed_value_is_searched_like_a_failure(user, command, options, code, words):
    user.write("side.txt", "six==1.16.0\n")
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    sides = ["--good", "side.txt", "--bad", "side.txt", "--good-python", version, "--engine", "local"]
    variables = ["--good-env", "SIZE=1000", "--bad-env", "SIZE=256", "--bad-env", "OTHER=1"]
    done = user("diagnose", *sides, *variables, "--measure", r"total (\S+)", *options, "--json", "--", command)
    assert done.code == code and words in " ".join(done.err.split()), done.err
    if code == 0:
        assert [change["name"] for cause in done.json["causes"] for change in cause["changes"]] == ["SIZE"]
        again = user("matrix", "run", ".envdoctor/diagnosis/matrix.yaml", "--engine", "local", "--json")
        assert again.code == 0 and [group["value"] for group in again.json["variations"][0]["groups"]] == ["300", "44"]
