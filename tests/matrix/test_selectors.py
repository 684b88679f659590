import json

import pytest
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.expand.cells import expand, with_axis
from envdoctor.matrix.selectors import parse_only
from tests.matrix.reading import parse_matrix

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
    assert list(parse_only(parse_matrix(MATRIX), options).values()) == [values]


@pytest.mark.parametrize(
    ("option", "words"),
    [("v", "AXIS=VALUE"), ("dep=1", 'mean "deb"'), ("v=1.41", "has no value"), ("as_of<5", "2023-09-30")],
)
def test_a_bad_option(option, words):
    with pytest.raises(EnvdoctorError, match=words):
        parse_only(parse_matrix(MATRIX), [option])


def test_every_id_selects_its_own_cell():
    odd = ["", " a", "a,b", "=1", "<2", ">=1,<2", "5%2C", "a<b", "!"]
    matrix = parse_matrix(json.dumps({"run": "x", "axes": {"g++": odd, "a b=": odd}}))
    for cell in expand(matrix):
        assert expand(matrix, only=parse_only(matrix, [cell.id])) == [cell]


def test_an_exclusion_may_name_a_value_that_was_removed():
    matrix = parse_matrix("run: x\naxes: {a: [1, 2]}\nexclude: {a: 1}")
    narrowed = replace(matrix.axes["a"], values={"3": matrix.axes["a"].value("3")})
    assert [cell.id for cell in expand(with_axis(matrix, narrowed))] == ["a=3"]
