"""`matrix bisect`: run the cells that the search asks for."""

import threading
from datetime import timedelta

from msgspec.structs import replace

from envdoctor.engines.common import Engine, Resolvers
from envdoctor.errors import EnvdoctorError, suggest
from envdoctor.matrix.expand.cells import expand, with_axis
from envdoctor.matrix.model import LATEST, NONE, Axis, Cell, Matrix
from envdoctor.matrix.selectors import parse_only
from envdoctor.results.model import CellResult
from envdoctor.runner.cells.measure import create_tasks
from envdoctor.runner.execute import open_executor
from envdoctor.runner.options import ProgressListener, RunOptions
from envdoctor.runner.plan import discover_values
from envdoctor.search.bisection import Bisection, bisect_measurement, bisect_values
from envdoctor.util.text import pluralize
from envdoctor.util.versions import parse_timestamp, sort_values


def bisect(
    matrix: Matrix,
    name: str,
    options: RunOptions,
    listener: ProgressListener,
    engine: Engine | None = None,
    *,
    measurement: str | None = None,
) -> Bisection:
    """Search the axis `name` for the two neighbouring values between which the outcome or a measurement changes."""
    if name not in matrix.axes:
        raise EnvdoctorError(f'--axis: unknown axis "{name}". {suggest(name, matrix.axes)}')
    matrix = discover_values(matrix, options)
    only = dict(parse_only(matrix, options.only))
    axis = matrix.axes[name]
    chosen = only.get(name, axis.values)
    values = _list_candidates(axis, [value for value in axis.values if value in chosen])
    # On a time axis, the candidates include days that the matrix does not list.
    all_values = dict(axis.values) | {value: axis.value(value) for value in values}
    matrix = with_axis(matrix, replace(axis, values=all_values))
    only[name] = frozenset(values)
    cells = _index_by_value(expand(matrix, only=only), name)
    measured = dict.fromkeys(key for cell in cells.values() for key in cell.recipe.measure)
    if measurement is not None and measurement not in measured:
        advice = suggest(measurement, measured) if measured else 'Add it to the matrix under "measure".'
        raise EnvdoctorError(f'--measure: unknown measurement "{measurement}". {advice}')

    resolvers = Resolvers.create(options.settings)
    listener.started(matrix.name, 0)
    with open_executor(options, resolvers, listener, engine) as executor:

        def measure(value: str, more_attempts: int | None) -> CellResult:
            repeat = more_attempts or options.repeat
            tasks = create_tasks(matrix, [cells[value]], resolvers.files, repeat)
            [result] = [item.result for item in executor.measure(tasks, threading.Event()) if item]
            if more_attempts:
                listener.activity(0, result.id, f"{pluralize(more_attempts, 'more attempt')}: {result.outcome}")
            else:
                listener.finished(result)
            return result

        values = [value for value in values if value in cells]
        if measurement:
            found = bisect_measurement(values, measure, measurement)
        else:
            found = bisect_values(values, measure, are_commits=axis.has_commits)
    return replace(found, titles={value: title for value in values if (title := axis.value(value).title)})


def _list_candidates(axis: Axis, values: list[str]) -> list[str]:
    """Return the values to search, oldest first. Values that are not versions stay in the order written."""
    ordered = sort_values(values, axis.order)
    if axis.order == "time" and len(ordered) > 1:
        return sort_values({*ordered, *list_days(ordered[0], ordered[-1])}, "time")
    if set(values) - set(ordered) - {LATEST, NONE}:
        return values
    return [*ordered, LATEST] if LATEST in values else ordered


def _index_by_value(cells: list[Cell], name: str) -> dict[str, Cell]:
    """Map each value of the axis to its cell. Raise an error if a value has several cells."""
    by_value: dict[str, Cell] = {}
    for cell in cells:
        other = by_value.setdefault(cell.values[name], cell)
        if other is not cell:
            differing = [axis for axis in cell.values | other.values if cell.values.get(axis) != other.values.get(axis)]
            values = other.values | cell.values
            example = f'--only "{differing[0]}={values[differing[0]]}"'
            raise EnvdoctorError(f"Bisecting {name} needs one value of every other axis. Add, say, {example}.")
    if len(by_value) < 2:
        raise EnvdoctorError(f'Axis "{name}" has fewer than two values to bisect.')
    return by_value


def list_days(first: str, last: str) -> list[str]:
    """Return two `as_of` values as they were written, with every date between them."""
    start, end = parse_timestamp(first), parse_timestamp(last)
    days = [(start.date() + timedelta(days=n)).isoformat() for n in range((end.date() - start.date()).days + 1)]
    between = [day for day in days if start < parse_timestamp(day) < end]
    return list(dict.fromkeys([first, *between, last]))
