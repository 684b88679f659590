"""A matrix file to a Matrix, or to every mistake in it."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix import scalars, schema
from envdoctor.matrix.axes import overlay_of, read_axis
from envdoctor.matrix.expand import find_mistakes
from envdoctor.matrix.model import Expectation, Matrix
from envdoctor.matrix.problems import MatrixError, Place, Problems
from envdoctor.matrix.selectors import chosen_values, known_values
from envdoctor.matrix.validate import validate
from envdoctor.matrix.yaml_tree import MOST_BYTES, read_tree
from envdoctor.outcome import Outcome
from envdoctor.settings import shipped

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
    path = locate(file)
    try:
        with path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        size = max(path.stat().st_size, len(data))
        raise MatrixError(f"{path}:1:1: this file has {size:,} bytes, and the limit is {MOST_BYTES:,} (1 MiB).")
    return parse(data, path)


def parse(data: bytes, path: Path) -> Matrix:
    problems = Problems(str(path))
    problems.root = read_tree(data, problems)
    entry, set_aside = validate(problems)
    damaged_axes = {place[1] for place in set_aside if place[0] == "axes" and len(place) > 1}
    matrix = Matrix(
        name=entry.name or _default_name(path, problems),
        path=path,
        shared=overlay_of(entry, ()),
        axes={name: read_axis(name, axis, problems, damaged=name in damaged_axes) for name, axis in entry.axes.items()},
        exclude=tuple(entry.exclude),
        include=tuple(entry.include),
        expect=tuple((expect.when, _expectation(expect)) for expect in entry.expect),
        title=entry.title,
        description=entry.description,
        links=tuple(entry.links),
        tree=problems.root,
    )
    if ("axes",) not in set_aside:
        _check_selectors(matrix, problems)
        if problems.found:
            find_mistakes(matrix, problems, run_was_typed=any("run" in place for place in set_aside))
    problems.raise_any()
    return matrix


def _default_name(path: Path, problems: Problems) -> str:
    name = path.resolve().parent.name if path.stem == "matrix" else path.stem
    try:
        return scalars.folder_name(name)
    except ValueError as error:
        problems.add((), f'add a "name" key: {error}')
        return name


def _expectation(entry: schema.ExpectEntry) -> Expectation:
    outcomes = () if "any" in entry.outcome else tuple(map(Outcome, entry.outcome))
    details = entry.model_dump(exclude={"when", "outcome", "recognize"})
    return Expectation(outcomes, recognize=tuple(entry.recognize), **details)


def _check_selectors(matrix: Matrix, problems: Problems) -> None:
    known = known_values(matrix)
    axes_only = {name: known[name] for name in matrix.axes}
    for index, entry in enumerate(matrix.exclude):
        if not entry:
            problems.add(("exclude", index), "an empty exclude entry would drop every cell. Name an axis in it.")
        _check_selector(matrix, ("exclude", index), entry, axes_only, problems)
    for index, (when, _) in enumerate(matrix.expect):
        _check_selector(matrix, ("expect", index, "when"), when, known, problems)


def _check_selector(
    matrix: Matrix, place: Place, entry: Mapping[str, list[str]], known: dict[str, list[str]], problems: Problems
) -> None:
    for name, terms in entry.items():
        if not terms:
            problems.add((*place, name), f'this lists no value of "{name}". Add one, or remove the key.')
        for index, term in enumerate(terms):
            try:
                chosen_values(matrix, name, [term], known)
            except ValueError as error:
                problems.add(
                    (*place, name, index) if name in known else (*place, name), str(error), key=name not in known
                )
