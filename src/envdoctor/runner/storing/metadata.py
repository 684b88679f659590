"""The part of a results document that comes from the matrix, so that readers need no matrix file."""

from pathlib import Path

from envdoctor.matrix.expand.cells import MAX_CELLS, Includes
from envdoctor.matrix.expand.product import Product, TooComplexError
from envdoctor.matrix.model import Axis, Matrix
from envdoctor.matrix.selectors import known_values, resolve_selectors
from envdoctor.results.model import AxisInfo, Host, Results, ValueInfo
from envdoctor.runner.plan import Plan
from envdoctor.settings import shipped
from envdoctor.util import clock


def create_results(plan: Plan, host: Host) -> Results:
    """Return results that describe the plan's matrix and have no cells yet."""
    matrix = plan.matrix
    known = known_values(matrix)
    axes = {name: known[name] for name in matrix.axes} or known
    excluded = []
    for selector in resolve_selectors(matrix, matrix.exclude):
        entry = {}
        for name, chosen in selector.items():
            entry[name] = [value for value in known[name] if value in chosen]
        excluded.append(entry)
    return Results(
        name=matrix.name,
        started=clock.format_timestamp(clock.now()),
        title=matrix.title,
        description=matrix.description,
        links=list(matrix.links),
        source=_format_source_path(matrix),
        host=host,
        axes=axes,
        axis_info={name: _build_axis_info(axis, axes[name]) for name, axis in matrix.axes.items()},
        excluded=excluded,
        expectations=[expectation for _, expectation in matrix.expect],
        cells=[],
        shard=plan.shard,
        grid_size=_count_cells(matrix),
    )


def _count_cells(matrix: Matrix) -> int | None:
    """Return the number of cells in the whole matrix, or None if its exclusions are too complex to count."""
    domains = {name: list(axis.values) for name, axis in matrix.axes.items()}
    try:
        product = Product(domains, resolve_selectors(matrix, matrix.exclude))
        added = len(dict(Includes(matrix, product).apply([])))
        rows, exact = product.count(MAX_CELLS)
    except TooComplexError:
        return None
    if added and not matrix.axes:
        return added
    return rows + added if exact else None


def _build_axis_info(axis: Axis, values: list[str]) -> AxisInfo:
    value_info = {}
    for name in values:
        value = axis.value(name)
        value_info[name] = ValueInfo(
            axis.find_target(name), value.group, value.recognize, name not in axis.values, value.title
        )
    return AxisInfo(axis.title, axis.order, axis.probe, axis.recognize, value_info)


def _format_source_path(matrix: Matrix) -> str:
    """Return the matrix's path without this machine's folders, which a published page must not show."""
    path = matrix.path.resolve()
    if path.is_relative_to(Path.cwd()) and not path.is_relative_to(shipped("matrices")):
        return str(path.relative_to(Path.cwd()))
    return f"{path.parent.name}/{path.name}" if path.stem == "matrix" else path.name
