"""Files made at random from the format's own keys give cells or positioned errors, never another exception."""

import json
import random
import re

import msgspec

from envdoctor.matrix.errors import MatrixError
from envdoctor.matrix.expand.cells import expand, with_axis
from envdoctor.matrix.parse import schema, shapes
from envdoctor.matrix.recipe import Recipe
from tests.matrix.reading import parse_matrix, write

NAMES = ["a", "b", "python", "as_of", "base", "cell", "run", "vars", "3.9", "none", "", "{{ a }}", "<<"]
TEXTS = [*NAMES, "1", "true", "<2", "fail", "2023-09-30", "(x)", "f", "-r f", "{{ cell }}", "{{", "{% if", "latest"]


def random_part(shape, chance):
    if chance.random() < 0.03:
        return chance.choice([None, [], {}, [[]], [None], {"a": None}, "a"])
    match shape:
        case shapes.Either():
            return random_part(chance.choice([shape.mapping, shape.otherwise]), chance)
        case shapes.ListOf():
            return [random_part(shape.item, chance) for _ in range(chance.randint(1, 2))]
        case shapes.MappingOf():
            return {name: random_part(shape.item, chance) for name in chance.sample(NAMES, chance.randint(1, 2))}
        case shapes.Fields():
            likely = [key for key in ("run", "axes", "values", *shape.required) if key in shape.fields]
            keys = [key for key in likely if chance.random() < 0.8] + chance.sample(list(shape.fields), 2)
            return {key: random_part(shape.fields[key][0], chance) for key in keys}
    return chance.choice(TEXTS)


def cells_or_none(text, *, pairwise):
    try:
        matrix = parse_matrix(text)
        for axis in matrix.axes.values():
            matrix = with_axis(matrix, axis.with_versions({name: ["1", "2"] for name in axis.values}))
        cells = expand(matrix, pairwise=pairwise)
    except MatrixError as error:
        assert all(re.match(r"m\.yaml:\d+:\d+: \S", line) for line in str(error).split("\n")), text
        return None
    for cell in cells:
        stored = msgspec.json.encode(cell.recipe)
        assert msgspec.json.decode(stored, type=Recipe) == cell.recipe, text
        assert b"\\u0000" not in stored, text
    return cells


def test_random_files():
    write("f", "a")
    chance = random.Random(0)
    texts = [json.dumps(random_part(schema.MATRIX, chance)) for _ in range(1500)]
    sound = [text for number, text in enumerate(texts) if cells_or_none(text, pairwise=number % 2)]
    assert 50 < len(sound) < 1450
