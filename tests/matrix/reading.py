"""Matrices from text, as if it stood in m.yaml in the current folder."""

from pathlib import Path
from textwrap import dedent

import pytest

from envdoctor.matrix.errors import MatrixError
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.load import parse


def matrix_of(text):
    return parse(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode(), Path("m.yaml"))


def cells_of(text, **options):
    return expand(matrix_of(text), **options)


def ids_of(text, **options):
    return [cell.id for cell in cells_of(text, **options)]


def recipe_of(text):
    (cell,) = cells_of(text)
    return cell.recipe


def mistakes_in(text, **options):
    """Each as "line:column: message"."""
    with pytest.raises(MatrixError) as raised:
        cells_of(text, **options)
    return [line.removeprefix("m.yaml:") for line in str(raised.value).splitlines()]


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
