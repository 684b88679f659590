"""A matrix file to a Matrix, or to every mistake in it."""

import logging
import os
from pathlib import Path

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix import scalars
from envdoctor.matrix.errors import ErrorCollector, MatrixError
from envdoctor.matrix.model import Expectation, Matrix
from envdoctor.matrix.parse.axis import overlay_of, read_axis
from envdoctor.matrix.parse.schema import parse_keys
from envdoctor.matrix.parse.shapes import Json
from envdoctor.matrix.parse.yaml_tree import read_tree
from envdoctor.matrix.validate import check_recipes, check_selectors
from envdoctor.outcome import Outcome
from envdoctor.settings import shipped
from envdoctor.util.garbage_collector import pause_gc

MAX_BYTES = 1 << 20

log = logging.getLogger(__name__)


def locate(file: str | os.PathLike[str]) -> Path:
    """Try it as a path, then under ./matrices, then among the shipped matrices."""
    path = Path(file)
    if path.exists():
        return path / "matrix.yaml" if (path / "matrix.yaml").is_file() else path
    for folder, announcement in ((Path("matrices"), "matrices/%s"), (shipped("matrices"), "the shipped matrix %s")):
        if (folder / path).is_file():
            log.info(f"Using {announcement}", path)
            return folder / path
    nearby = [
        found.name for folder in (path.parent, Path("matrices"), shipped("matrices")) for found in folder.glob("*.y*ml")
    ]
    raise EnvdoctorError(f'No matrix file "{file}". {suggest(path.name, dict.fromkeys(nearby))}')


def load(file: str | os.PathLike[str]) -> Matrix:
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


@pause_gc()
def parse(data: bytes, path: Path) -> Matrix:
    problems = ErrorCollector(str(path))
    root = read_tree(data, problems)
    keys = parse_keys(root, problems)
    matrix = Matrix(
        name=keys.get("name") or _default_name(path, problems),
        path=path,
        shared=overlay_of(keys, ()),
        axes={name: read_axis(name, axis, problems) for name, axis in keys.get("axes", {}).items()},
        exclude=tuple(keys.get("exclude", ())),
        include=tuple(keys.get("include", ())),
        expect=tuple((entry.get("when", {}), _expectation(entry)) for entry in keys.get("expect", ())),
        title=keys.get("title"),
        description=keys.get("description"),
        links=tuple(keys.get("links", ())),
        positions=problems.positions,
    )
    check_selectors(matrix, problems)
    # Otherwise expand() comes next, and finds the same mistakes as it makes the cells.
    if problems.found or any(axis.open for axis in matrix.axes.values()):
        check_recipes(matrix, problems, run_typed=root.holds_key("run"))
    problems.raise_any()
    return matrix


def _default_name(path: Path, problems: ErrorCollector) -> str:
    name = path.resolve().parent.name if path.stem == "matrix" else path.stem
    try:
        return scalars.folder_name(name)
    except ValueError as error:
        if not problems.unread_under("name"):
            problems.add((), f'add a "name" key: {error}')
        return name


def _expectation(entry: Json) -> Expectation:
    outcomes = () if "any" in entry["outcome"] else tuple(map(Outcome, entry["outcome"]))
    details = {key: text for key, text in entry.items() if key not in ("when", "outcome", "recognize")}
    return Expectation(outcomes, recognize=tuple(entry.get("recognize", ())), **details)
