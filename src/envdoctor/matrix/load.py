"""Find, read and validate a matrix file.

Expanding finds the errors in recipes. They are looked for here only in a file that has other errors or uses `discover`,
and for the API.
"""

import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix import scalars
from envdoctor.matrix.errors import ErrorCollector, KeyPath, MatrixError, TemplateError, UndefinedNameError
from envdoctor.matrix.expand.cells import Includes
from envdoctor.matrix.expand.product import Domains, Product, TooComplexError
from envdoctor.matrix.model import Expectation, Matrix, Values
from envdoctor.matrix.parse.axis import make_overlay, read_axis
from envdoctor.matrix.parse.schema import parse_keys
from envdoctor.matrix.parse.shapes import Json
from envdoctor.matrix.parse.yaml_tree import read_tree
from envdoctor.matrix.render.cell_builder import NO_RUN, CellBuilder
from envdoctor.matrix.render.items import Item
from envdoctor.matrix.selectors import KnownValues, Selector, known_values
from envdoctor.outcome import Outcome
from envdoctor.settings import shipped

MAX_BYTES = 1 << 20

log = logging.getLogger(__name__)
_MAX_TRIAL_CELLS = 5000


def locate(file: str | os.PathLike[str]) -> Path:
    """Find a matrix file: as a path, then under ./matrices, then among the shipped matrices."""
    path = Path(file)
    if path.exists():
        return path / "matrix.yaml" if (path / "matrix.yaml").is_file() else path
    folders = {Path("matrices"): "Using matrices/%s", shipped("matrices"): "Using the shipped matrix %s"}
    for folder, message in folders.items():
        if (folder / path).is_file():
            log.info(message, path)
            return folder / path
    names = [found.name for folder in (path.parent, *folders) for found in folder.glob("*.y*ml")]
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
    outcomes = () if "any" in entry["outcome"] else tuple(map(Outcome, entry["outcome"]))
    details = {key: text for key, text in entry.items() if key not in ("when", "outcome", "recognize", "tests")}
    recognize, tests = tuple(entry.get("recognize", ())), tuple(entry.get("tests", ()))
    return Expectation(outcomes, recognize=recognize, tests=tests, **details)


def check_selectors(matrix: Matrix, errors: ErrorCollector) -> None:
    """Check that `exclude` and `expect` name only axes and values that exist."""
    if ("axes",) in errors.unreadable:
        return
    known_axes = KnownValues(matrix)
    for index, entry in enumerate(matrix.exclude):
        if not entry and not errors.has_unreadable("exclude", index):
            errors.reject(("exclude", index), "an empty exclude entry would drop every cell. Name an axis in it.")
        for name in (entry.keys() & known_axes.by_axis.keys()) - matrix.axes.keys():
            message = f'"{name}" is not an axis: include adds it, and exclude is applied before include.'
            errors.reject(("exclude", index, name), message, key=True)
        _check_selector(("exclude", index), entry, known_axes, errors)
    if not errors.has_unreadable("include"):
        for index, (when, _) in enumerate(matrix.expect):
            _check_selector(("expect", index, "when"), when, known_axes, errors)


def _check_selector(
    place: KeyPath, entry: Mapping[str, list[str]], known_axes: KnownValues, errors: ErrorCollector
) -> None:
    for name, terms in entry.items():
        if not terms and not errors.has_unreadable(*place, name):
            errors.reject((*place, name), f'this lists no value of "{name}". Add one, or remove the key.')
        for index, term in enumerate(terms):
            try:
                known_axes.find(name, term)
            except ValueError as error:
                if name in known_axes.by_axis:
                    errors.reject((*place, name, index), str(error))
                else:
                    errors.reject((*place, name), str(error), key=True)


def check_cells(matrix: Matrix) -> None:
    """Raise MatrixError for what expanding would find, from a sample of cells that has every value."""
    if not any(axis.open for axis in matrix.axes.values()):  # else loading has done it
        errors = matrix.new_error_collector()
        _try_cells(matrix, CellBuilder(matrix, errors))
        errors.raise_if_any()


def check_recipes(matrix: Matrix, errors: ErrorCollector, *, has_run_key: bool) -> None:
    """Check the recipe keys and their templates.

    A check is skipped if an unreadable part of the file might have satisfied it.
    """
    unreadable = set(errors.unreadable)
    names_unreadable = any(place == ("axes",) or place[0] == "include" or "vars" in place for place in unreadable)
    run_unreadable = any(place[-1] == "run" or (has_run_key and place[0] == "axes") for place in unreadable)
    builder = CellBuilder(matrix, errors, require_run=not run_unreadable)
    if not (names_unreadable or any(place[0] in ("axes", "exclude") for place in unreadable)):
        _try_cells(matrix, builder)

    overlays = [matrix.shared]
    for axis in matrix.axes.values():
        overlays += [value.overlay for value in axis.values.values()]
    names = list(known_values(matrix))
    for overlay in overlays:
        names += overlay.keys.get("vars", ())
    placeholders = dict.fromkeys(names, "1")
    for item in builder.items_without_errors():
        _check_item(item, placeholders, errors, names_unreadable=names_unreadable)
    if not (run_unreadable or any("run" in overlay.keys for overlay in overlays)):
        errors.add((), NO_RUN)


def _check_item(item: Item, placeholders: Values, errors: ErrorCollector, *, names_unreadable: bool) -> None:
    """Report the errors that an item would have in every cell."""
    try:
        item.evaluate(placeholders)
    except ValueError as error:
        in_every_cell = isinstance(error, TemplateError) or not item.names
        if in_every_cell and not (names_unreadable and isinstance(error, UndefinedNameError)):
            errors.add(item.place, str(error))


def _try_cells(matrix: Matrix, builder: CellBuilder) -> None:
    """Build some cells to find their errors. A value with `discover` is used in place of its versions."""
    undiscovered = {}
    for axis in matrix.axes.values():
        undiscovered[axis.name] = frozenset(name for name, value in axis.values.items() if value.discovery)
    for entry in matrix.include:
        for name, value in entry.items():
            if undiscovered.get(name) and value not in matrix.axes[name].values:
                return  # only the index can tell whether this entry adds keys or a cell

    with contextlib.suppress(TooComplexError):
        includes = Includes(matrix)
        # An exclude entry may match any discovered version, and errors in excluded cells do not count.
        excluded = [{name: entry[name] | undiscovered[name] for name in entry} for entry in includes.product.excluded]
        for identifier, values in includes.apply(_sample_rows(includes.product.domains, excluded)):
            builder.build(identifier, values)


def _sample_rows(domains: Domains, excluded: Sequence[Selector]) -> list[Values]:
    """Return the first rows, and one more for each value that they lack."""
    rows = list(islice(Product(domains, excluded).rows(), _MAX_TRIAL_CELLS))
    if len(rows) == _MAX_TRIAL_CELLS:
        for name, values in domains.items():
            seen = {row[name] for row in rows}
            for value in islice((value for value in values if value not in seen), _MAX_TRIAL_CELLS):
                rows += islice(Product({**domains, name: [value]}, excluded).rows(), 1)
    return rows
