"""The published JSON Schema and the reference agree with the reader."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from envdoctor.matrix.load import load
from envdoctor.matrix.parse import schema
from envdoctor.matrix.recipe import EnvironmentSpec, Recipe
from tests.matrix.reading import expand_cells, list_errors, parse_matrix, write

ROOT = Path(__file__).parents[3]
PUBLISHED = json.loads((ROOT / "docs/matrix.schema.json").read_text())
REFERENCE = (ROOT / "docs/format.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)


def editor_accepts(text):
    """An editor's reader makes numbers and switches, but no dates."""
    return Draft202012Validator(PUBLISHED).is_valid(json.loads(json.dumps(yaml.safe_load(text), default=str)))


def test_the_published_schema_is_current():
    Draft202012Validator.check_schema(PUBLISHED)
    assert schema.json_schema() == PUBLISHED, "run: envdoctor matrix schema > docs/matrix.schema.json"


@pytest.mark.parametrize(
    ("text", "cells"), list(zip(EXAMPLES, [4, 2, 1, 2, 8, "tensorflow", 2, "commit", 4, 2], strict=True))
)
def test_the_examples_of_the_reference(text, cells):
    for file in ("repro.py", "fix.diff", "data/a", "project/a", "tests/a"):
        write(file)
    assert editor_accepts(text)
    assert parse_matrix(text).axes[cells].open if isinstance(cells, str) else len(expand_cells(text)) == cells


@pytest.mark.parametrize("file", sorted(ROOT.glob("matrices/*.yaml")), ids=lambda file: file.name)
def test_the_shipped_matrices(file):
    assert editor_accepts(file.read_text())
    assert load(file).axes


def test_short_forms_are_accepted():
    text = "run: x\nx-a: {b: c}\nbuild:\npip: a\naxes: {a: 1, b: {values: {1: }}}\nexpect: {outcome: any, when: {a: 1}}"
    assert editor_accepts(text)
    assert len(expand_cells(text)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "rnu: x",
        "build: [a, b]",
        "env: A=b",
        "files: [{a: b}]",
        "files: {a: {uri: b}}",
        "axes: {a: {valeus: [1]}}",
        "axes: {a: [{1: {}}]}",
        "axes: {a: {values: {1: {pipp: a}}}}",
        "axes: {a: {values: [1], probe: {run: x}}}",
        "axes: {a: {pip: a, discover: {each: patch}}}",
        "expect: [{outcome: boom}]",
        "expect: [{note: a}]",
    ],
)
def test_the_schema_refuses_what_the_reader_does(text):
    assert not editor_accepts(f"run: x\n{text}")
    assert len(list_errors(f"run: x\n{text}")) == 1


def test_every_key_is_in_the_reference():
    tables = (schema.MATRIX, schema.AXIS, schema.VALUE, schema.DISCOVER, schema.EXPECTATION)
    assert [key for table in tables for key in table.fields if f"`{key}`" not in REFERENCE] == []


def test_every_recipe_key_reaches_a_recipe():
    fields = {*EnvironmentSpec.__struct_fields__, *Recipe.__struct_fields__}
    assert schema.RECIPE.keys() - {"vars"} == fields - {"environment", "unset_env"}
