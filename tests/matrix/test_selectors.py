import json

import pytest
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.expand.cells import expand, with_axis
from envdoctor.matrix.selectors import parse_only
from envdoctor.util.versions import match_value, sort_values
from tests.matrix.reading import matrix_of

MATRIX = """
    run: x
    axes:
      v: [1.9, 1.14, 5.0.0-alpha, 5.0.0, latest]
      deb: {apt: make, values: ["4.3~rc1", 4.3-4, "1:1.0"]}
      as_of: [2023-09-29, "2023-09-30T12:00:00Z", 2023-09-30]
"""


@pytest.mark.parametrize(
    ("options", "values"),
    [
        (["v=1.9,latest"], {"1.9", "latest"}),
        (["v<5"], {"1.9", "1.14", "5.0.0-alpha"}),
        (["v>=5"], {"5.0.0"}),
        (["v>=1.14,<2"], {"1.14"}),
        (["v=>= 1.14, < 2"], {"1.14"}),
        (["v!=1.9"], {"1.14", "5.0.0-alpha", "5.0.0"}),
        (["v>1.9", "v=1.9,1.14"], {"1.14"}),
        (["deb<4.3"], {"4.3~rc1"}),
        (["deb>9"], {"1:1.0"}),
        (["as_of<2023-09-30"], {"2023-09-29", "2023-09-30T12:00:00Z"}),
    ],
)
def test_only(options, values):
    assert list(parse_only(matrix_of(MATRIX), options).values()) == [values]


@pytest.mark.parametrize(
    ("option", "words"),
    [("v", "AXIS=VALUE"), ("dep=1", 'mean "deb"'), ("v=1.41", "has no value"), ("as_of<5", "2023-09-30")],
)
def test_a_bad_option(option, words):
    with pytest.raises(EnvdoctorError, match=words):
        parse_only(matrix_of(MATRIX), [option])


def test_every_id_selects_its_own_cell():
    odd = ["", " a", "a,b", "=1", "<2", ">=1,<2", "5%2C", "a<b", "!"]
    matrix = matrix_of(json.dumps({"run": "x", "axes": {"g++": odd, "a b=": odd}}))
    for cell in expand(matrix):
        assert expand(matrix, only=parse_only(matrix, [cell.id])) == [cell]


def test_an_exclusion_outlives_the_value_that_it_names():
    matrix = matrix_of("run: x\naxes: {a: [1, 2]}\nexclude: {a: 1}")
    narrowed = replace(matrix.axes["a"], values={"3": matrix.axes["a"].value("3")})
    assert [cell.id for cell in expand(with_axis(matrix, narrowed))] == ["a=3"]


def test_version_order():
    ordered = ["1.9", "1.10", "v2", "5.0.0-alpha", "5.0.0-alpha-20210401-158", "5.0.0-rc1", "5.0.0", "5.0.0-12-gabc"]
    assert sort_values(["nightly", "1." * 100_000 + "!", *reversed(ordered)], "version") == ordered


@pytest.mark.parametrize(
    ("reading", "value"),
    [("7.3.0", "7.3"), ("7.4", "7"), ("70", None), ("7+x", "7"), ("5.0.0-alpha-20210401-158", "5.0.0-alpha")],
)
def test_a_reading_finds_the_longest_value_that_it_extends(reading, value):
    assert match_value(reading, ["7", "7.3", "5.0.0", "5.0.0-alpha"]) == value
