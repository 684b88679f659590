"""Build matrices from text, as if it were the file m.yaml in the current folder."""

from pathlib import Path
from textwrap import dedent

import pytest

from envdoctor.matrix.errors import MatrixError
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.load import parse


def parse_matrix(text):
    return parse(text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode(), Path("m.yaml"))


def expand_cells(text, **options):
    return expand(parse_matrix(text), **options)


def expand_ids(text, **options):
    return [cell.id for cell in expand_cells(text, **options)]


def build_recipe(text):
    (cell,) = expand_cells(text)
    return cell.recipe


def list_errors(text, **options):
    """Return the errors in a matrix, each as "line:column: message"."""
    with pytest.raises(MatrixError) as raised:
        expand_cells(text, **options)
    return [line.removeprefix("m.yaml:") for line in str(raised.value).splitlines()]


def write(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
