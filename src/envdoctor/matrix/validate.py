"""Mistakes that can be told before there are cells: in a file that is bad already, or whose values an index decides."""

import contextlib
from collections.abc import Mapping
from itertools import islice

from envdoctor.matrix.errors import ErrorCollector, KeyPath, TemplateError, UndefinedNameError
from envdoctor.matrix.expand.includes import Includes
from envdoctor.matrix.expand.product import Product, TooComplexError
from envdoctor.matrix.model import Matrix, Values
from envdoctor.matrix.render.cell_builder import NO_RUN, CellBuilder
from envdoctor.matrix.render.items import Item
from envdoctor.matrix.selectors import KnownValues, known_values, resolve_selectors

_CELLS_TRIED = 5000


def check_selectors(matrix: Matrix, problems: ErrorCollector) -> None:
    if ("axes",) in problems.unread:
        return
    choices = KnownValues(matrix)
    for index, entry in enumerate(matrix.exclude):
        if not entry and not problems.unread_under("exclude", index):
            problems.reject(("exclude", index), "an empty exclude entry would drop every cell. Name an axis in it.")
        for name in (entry.keys() & choices.known.keys()) - matrix.axes.keys():
            message = f'"{name}" is not an axis: include adds it, after exclude has done its work.'
            problems.reject(("exclude", index, name), message, key=True)
        _check_selector(("exclude", index), entry, choices, problems)
    if not problems.unread_under("include"):
        for index, (when, _) in enumerate(matrix.expect):
            _check_selector(("expect", index, "when"), when, choices, problems)


def _check_selector(
    place: KeyPath, entry: Mapping[str, list[str]], choices: KnownValues, problems: ErrorCollector
) -> None:
    for name, terms in entry.items():
        if not terms and not problems.unread_under(*place, name):
            problems.reject((*place, name), f'this lists no value of "{name}". Add one, or remove the key.')
        for index, term in enumerate(terms):
            try:
                choices.check(name, term)
            except ValueError as error:
                known = name in choices.known
                problems.reject((*place, name, index) if known else (*place, name), str(error), key=not known)


def check_recipes(matrix: Matrix, problems: ErrorCollector, *, run_typed: bool) -> None:
    """Each check is left out where a part that could not be read might have satisfied it."""
    unread = set(problems.unread)
    names_lost = any(place == ("axes",) or place[0] == "include" or "vars" in place for place in unread)
    run_lost = any(place[-1] == "run" or (run_typed and place[0] == "axes") for place in unread)
    assembler = CellBuilder(matrix, problems, require_run=not run_lost)
    if not (names_lost or any(place[0] in ("axes", "exclude") for place in unread)):
        _try_cells(matrix, assembler)
    overlays = [matrix.shared, *(value.overlay for axis in matrix.axes.values() for value in axis.values.values())]
    names = [*known_values(matrix), *(name for overlay in overlays for name in overlay.keys.get("vars", ()))]
    stand_ins = dict.fromkeys(names, "1")
    for item in assembler.unfaulted_items():
        _check_item(item, stand_ins, problems, names_lost=names_lost)
    if not (run_lost or any("run" in overlay.keys for overlay in overlays)):
        problems.add((), NO_RUN)


def _check_item(item: Item, stand_ins: Values, problems: ErrorCollector, *, names_lost: bool) -> None:
    """Find what is wrong with it in whichever cell it may land."""
    try:
        item.evaluate(stand_ins)
    except ValueError as error:
        in_any_cell = isinstance(error, TemplateError) or not item.names
        if in_any_cell and not (names_lost and isinstance(error, UndefinedNameError)):
            problems.add(item.place, str(error))


def _try_cells(matrix: Matrix, assembler: CellBuilder) -> None:
    """A value under `discover` stands in for its versions."""
    waiting = {
        axis.name: frozenset(name for name, value in axis.values.items() if value.discovery)
        for axis in matrix.axes.values()
    }
    for entry in matrix.include:
        if any(waiting.get(name) and value not in matrix.axes[name].values for name, value in entry.items()):
            return  # only the index can tell whether this entry adds keys or a cell
    # An entry may come to drop any of the versions, and a mistake in a dropped cell is none.
    excluded = [
        {name: chosen | waiting[name] for name, chosen in entry.items()}
        for entry in resolve_selectors(matrix, matrix.exclude)
    ]
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    with contextlib.suppress(TooComplexError):
        includes = Includes(matrix, Product(domains, resolve_selectors(matrix, matrix.exclude)))
        for identifier, values in includes.cells(islice(Product(domains, excluded).rows(), _CELLS_TRIED)):
            assembler.cell(identifier, values)
