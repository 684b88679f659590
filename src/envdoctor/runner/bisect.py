"""`matrix bisect`: run the cells that the search asks for."""

import threading

from msgspec.structs import replace

from envdoctor.analysis.bisection import Bisection, bisect_values, days_between
from envdoctor.engines.build import Resolvers
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.expand.cells import expand, with_axis
from envdoctor.matrix.model import LATEST, NONE, Axis, Cell, Matrix
from envdoctor.matrix.selectors import parse_only
from envdoctor.results.model import CellResult
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import discover_values
from envdoctor.runner.progress import ProgressListener
from envdoctor.runner.run import create_tasks, open_executor
from envdoctor.util.versions import sort_values


def bisect(matrix: Matrix, name: str, options: RunOptions, listener: ProgressListener) -> Bisection:
    if name not in matrix.axes:
        raise EnvdoctorError(f'--axis: unknown axis "{name}". {suggest(name, matrix.axes)}')
    matrix = discover_values(matrix, options)
    only = dict(parse_only(matrix, options.only))
    axis = matrix.axes[name]
    chosen = only.pop(name, axis.values)
    values = _candidates(axis, [value for value in axis.values if value in chosen])
    matrix = with_axis(matrix, replace(axis, values={**axis.values, **{value: axis.value(value) for value in values}}))
    cells = _one_for_each_value(expand(matrix, only={**only, name: frozenset(values)}), name)
    resolvers = Resolvers.of(options.settings)
    listener.started(matrix.name, 0)
    with open_executor(options, resolvers, listener) as executor:

        def measure(value: str, repeat: int | None) -> CellResult:
            tasks = create_tasks(
                matrix, [cells[value]], resolvers.inputs, max(repeat or 0, options.repeat or 0) or None
            )
            [measured] = filter(None, executor.measure(tasks, threading.Event()))
            listener.finished(measured.result)
            return measured.result

        return bisect_values([value for value in values if value in cells], measure)


def _candidates(axis: Axis, values: list[str]) -> list[str]:
    """Oldest first; in the order written where the values are not versions."""
    ordered = sort_values(values, axis.order)
    if axis.order == "time" and len(ordered) > 1:
        return sort_values({*ordered, *days_between(ordered[0], ordered[-1])}, "time")
    if set(values) - set(ordered) - {LATEST, NONE}:
        return values
    return ordered + ([LATEST] if LATEST in values else [])


def _one_for_each_value(cells: list[Cell], name: str) -> dict[str, Cell]:
    by_value: dict[str, Cell] = {}
    for cell in cells:
        other = by_value.setdefault(cell.values[name], cell)
        if other is not cell:
            free = next(axis for axis in cell.values | other.values if cell.values.get(axis) != other.values.get(axis))
            example = f'--only "{free}={(other.values | cell.values)[free]}"'
            raise EnvdoctorError(f"Bisecting {name} needs one value of every other axis. Add, say, {example}.")
    if len(by_value) < 2:
        raise EnvdoctorError(f'Axis "{name}" has fewer than two values to bisect.')
    return by_value
