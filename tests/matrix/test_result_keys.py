import pytest

from envdoctor.matrix.recipe import MeasureSpec
from envdoctor.util.units import Tolerance, parse_tolerance
from tests.matrix.reading import build_recipe, list_errors, parse_matrix


def test_the_keys_are_read_and_merged():
    recipe = build_recipe(r"""
        run: x
        junit: "out/{{ n }}-*.xml"
        artifacts: ./*.png
        measure: {balance: 'balance (\S+)'}
        axes:
          n: {values: {a: {artifacts: "logs/**", measure: {seconds: {match: 'took (\S+)', tolerance: 5x}}}}}
    """)
    assert (recipe.junit, recipe.artifacts) == ("out/a-*.xml", ("*.png", "logs/**"))
    assert recipe.measure == {"balance": MeasureSpec(r"balance (\S+)"), "seconds": MeasureSpec(r"took (\S+)", "5x")}


def test_an_expectation_names_tests():
    [(_, expectation)] = parse_matrix("run: x\nexpect: {outcome: fail, tests: a.py::test_b}").expect
    assert expectation.tests == ("a.py::test_b",)


@pytest.mark.parametrize(
    ("text", "kind", "amount"), [("5x", "factor", 5), ("2 %", "relative", 0.02), ("1e-9", "absolute", 1e-9)]
)
def test_tolerances(text, kind, amount):
    assert parse_tolerance(text) == Tolerance(kind, amount)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("junit: /tmp/a.xml", "not inside the working folder"),
        ("artifacts: ../*", "not inside the working folder"),
        ("measure: {a: took}", "has no group"),
        ("measure: {a: {tolerance: 5x}}", '"match" is missing'),
        *((f"measure: {{a: {{match: (a), tolerance: {bad}}}}}", "such as 5x") for bad in ("0.5x", "-1", "nan", "5s")),
    ],
)
def test_mistakes_are_named(text, message):
    [error] = list_errors(f"run: x\n{text}")
    assert message in error
