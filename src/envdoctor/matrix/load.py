"""Find and read a matrix file."""

import logging
import os
from pathlib import Path

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix import scalars
from envdoctor.matrix.errors import ErrorCollector, MatrixError
from envdoctor.matrix.model import Expectation, Matrix
from envdoctor.matrix.parse.axis import make_overlay, read_axis
from envdoctor.matrix.parse.schema import parse_keys
from envdoctor.matrix.parse.shapes import Json
from envdoctor.matrix.parse.yaml_tree import read_tree
from envdoctor.matrix.validate import check_recipes, check_selectors
from envdoctor.outcome import Outcome
from envdoctor.settings import shipped

MAX_BYTES = 1 << 20

log = logging.getLogger(__name__)


def locate(file: str | os.PathLike[str]) -> Path:
    """Find a matrix file: as a path, then under ./matrices, then among the shipped matrices."""
    path = Path(file)
    if path.exists():
        if (path / "matrix.yaml").is_file():
            return path / "matrix.yaml"
        return path
    for folder, message in (
        (Path("matrices"), "Using matrices/%s"),
        (shipped("matrices"), "Using the shipped matrix %s"),
    ):
        if (folder / path).is_file():
            log.info(message, path)
            return folder / path
    names = []
    for folder in (path.parent, Path("matrices"), shipped("matrices")):
        names += [found.name for found in folder.glob("*.y*ml")]
    raise EnvdoctorError(f'No matrix file "{file}". {suggest(path.name, dict.fromkeys(names))}')


def load(file: str | os.PathLike[str]) -> Matrix:
    """Find, read and validate a matrix file."""
    try:
        path = locate(file)
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {file}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        size = max(path.stat().st_size, len(data))
        raise MatrixError(f"{path}:1:1: this file has {size:,} bytes, and the limit is {MAX_BYTES:,} (1 MiB).")
    return parse(data, path)


def parse(data: bytes, path: Path) -> Matrix:
    """Build a Matrix from a file's content, or raise a MatrixError that lists every error in it."""
    errors = ErrorCollector(str(path))
    root = read_tree(data, errors)
    keys = parse_keys(root, errors)
    matrix = Matrix(
        name=keys.get("name") or _default_name(path, errors),
        path=path,
        shared=make_overlay(keys, ()),
        axes={name: read_axis(name, axis, errors) for name, axis in keys.get("axes", {}).items()},
        exclude=tuple(keys.get("exclude", ())),
        include=tuple(keys.get("include", ())),
        expect=tuple((entry.get("when", {}), _make_expectation(entry)) for entry in keys.get("expect", ())),
        title=keys.get("title"),
        description=keys.get("description"),
        links=tuple(keys.get("links", ())),
        positions=errors.positions,
    )
    check_selectors(matrix, errors)
    # In all other cases expand() comes next, and finds the same errors while it builds the cells.
    if errors.messages or any(axis.open for axis in matrix.axes.values()):
        check_recipes(matrix, errors, has_run_key=root.contains_key("run"))
    errors.raise_if_any()
    return matrix


def _default_name(path: Path, errors: ErrorCollector) -> str:
    """Return the file's name without its suffix, or the folder's name for a `matrix.yaml`."""
    name = path.resolve().parent.name if path.stem == "matrix" else path.stem
    try:
        return scalars.folder_name(name)
    except ValueError as error:
        if not errors.has_unreadable("name"):
            errors.add((), f'add a "name" key: {error}')
        return name


def _make_expectation(entry: Json) -> Expectation:
    outcomes: tuple[Outcome, ...] = ()
    if "any" not in entry["outcome"]:
        outcomes = tuple(map(Outcome, entry["outcome"]))
    details = {key: text for key, text in entry.items() if key not in ("when", "outcome", "recognize", "tests")}
    recognize, tests = tuple(entry.get("recognize", ())), tuple(entry.get("tests", ()))
    return Expectation(outcomes, recognize=recognize, tests=tests, **details)
