"""Decide which cells of a plan to run now, and what the results hold before the first of them has run."""

import logging
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.expect import make_expectation_checker
from envdoctor.evidence.old_results import update_signatures
from envdoctor.history.cell_history import history_key
from envdoctor.matrix.expand.cells import MAX_CELLS, Includes, expand
from envdoctor.matrix.expand.product import TooComplexError
from envdoctor.matrix.model import Axis, Cell, Matrix, cell_id
from envdoctor.matrix.selectors import known_values, matches, resolve_selectors
from envdoctor.results.model import AxisInfo, CellResult, Host, Results, ValueInfo
from envdoctor.runner.cell_results import is_outdated
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.runner.storing.recipe import make_stored_recipe
from envdoctor.settings import shipped
from envdoctor.util import clock

log = logging.getLogger(__name__)

_ADVICE = 'Give each matrix its own "name", or choose another --out.'


class Schedule(Struct, frozen=True):
    """The cells that are due to run, and the earlier results (by cell id) that stay."""

    plan: Plan
    options: RunOptions
    due: list[Cell]
    kept: dict[str, CellResult]
    earlier: Results | None
    # The results as the run starts: the kept cells with their files, and the due ones as pending.
    initial: Results


def make_schedule(plan: Plan, options: RunOptions, earlier: Results | None, host: Host, folder: Path) -> Schedule:
    """Compare the plan with the earlier results. Every cell is due, except with --resume or --rerun-failed."""
    if earlier is None:
        kept, pending, files = {}, set(), {}
    else:
        earlier = update_signatures(earlier, folder)
        check_expectation = make_expectation_checker(plan.matrix, folder)
        kept = {cell.id: check_expectation(cell) for cell in _carry_over(earlier, plan, host)}
        if earlier.host.platform == host.platform:
            _check_same_matrix(plan.matrix, earlier, len(kept), folder)
        pending, files = set(map(history_key, earlier.pending)), earlier.files
    due = [cell for cell in plan.cells if _is_due(kept.get(cell.id), history_key(cell.id) in pending, options)]
    runs_every_cell = not options.only and (options.resume or not options.rerun_failed)
    keeps_sample = bool(earlier and earlier.sampled) and not runs_every_cell
    initial = replace(
        _create_results(plan, host),
        cells=list(kept.values()),
        pending=[cell.id for cell in due],
        files=files,
        sampled=plan.sampled or keeps_sample,
    )
    return Schedule(plan, options, due, kept, earlier, initial)


def _is_due(old: CellResult | None, pending: bool, options: RunOptions) -> bool:
    if not (options.resume or options.rerun_failed):
        return True
    if old is None:
        return options.resume
    if not old.latest_outcome.measured:
        return True
    if options.resume and (old.outdated or pending):
        return True
    return options.rerun_failed and (not old.expected or old.flaky)


def _carry_over(earlier: Results, plan: Plan, host: Host) -> list[CellResult]:
    """Return the earlier results of cells that are still in the matrix, marked outdated if their recipe changed."""
    if earlier.host.platform != host.platform:
        log.warning("The earlier results are from %s/%s, and stay in runs/ only.", earlier.host.os, earlier.host.arch)
        return []
    grid: dict[str, Cell | None] = {cell.id: cell for cell in plan.cells}
    if any(cell.id not in grid for cell in earlier.cells):
        grid = _expand_whole_grid(plan.matrix, earlier) | grid
    current_ids = {history_key(name): name for name in grid}
    kept = []
    for old in earlier.cells:
        name = current_ids.get(history_key(old.id))
        if name is None:
            continue
        cell = grid[name]
        outdated = is_outdated(old, make_stored_recipe(cell)) if cell else old.outdated
        values = cell.values if cell and cell.values == old.values else old.values
        kept.append(replace(old, id=name, values=values, fixes=[], outdated=outdated))
    return kept


def _expand_whole_grid(matrix: Matrix, earlier: Results) -> dict[str, Cell | None]:
    """Return every cell by id. If there are too many to expand, map the earlier ids that still fit to None."""
    with suppress(EnvdoctorError):
        return {cell.id: cell for cell in expand(matrix)}
    known = {name: frozenset(values) for name, values in known_values(matrix).items() if name in matrix.axes}
    exclusions = resolve_selectors(matrix, matrix.exclude)
    grid: dict[str, Cell | None] = {}
    for cell in earlier.cells:
        if matches(known, cell.values) and not any(matches(exclusion, cell.values) for exclusion in exclusions):
            in_order = cell_id({name: cell.values[name] for name in matrix.axes})
            grid[in_order if history_key(in_order) == history_key(cell.id) else cell.id] = None
    return grid


def _check_same_matrix(matrix: Matrix, earlier: Results, kept_cells: int, folder: Path) -> None:
    """Refuse to retire every cell of a matrix file that still exists. Warn if this may be an edit of the same one."""
    source = Path(earlier.source)
    is_other_file = source.is_file() and not source.samefile(matrix.path)
    retires_all = bool(earlier.cells) and not kept_cells
    discovers_values = any(info.groups for info in earlier.axis_info.values())
    if is_other_file and retires_all:
        raise EnvdoctorError(
            f"{folder} holds the results of {source}, and {matrix.path} would retire all its cells. {_ADVICE}"
        )
    if is_other_file:
        log.warning("%s holds the results of %s, and %s now continues them. %s", folder, source, matrix.path, _ADVICE)
    elif retires_all and (earlier.axes.keys() != matrix.axes.keys() or not discovers_values):
        message = "None of the cells stored in %s is in %s, so all are retired. Are these two matrices? %s"
        log.warning(message, folder, matrix.path, _ADVICE)


def _create_results(plan: Plan, host: Host) -> Results:
    """Return results that describe the plan's matrix and have no cells yet."""
    matrix = plan.matrix
    known = known_values(matrix)
    axes = {name: known[name] for name in matrix.axes} or known
    excluded = []
    for selector in resolve_selectors(matrix, matrix.exclude):
        excluded.append({name: [value for value in known[name] if value in selector[name]] for name in selector})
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
    try:
        includes = Includes(matrix)
        added = len(dict(includes.apply([])))
        rows, exact = includes.product.count(MAX_CELLS)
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
