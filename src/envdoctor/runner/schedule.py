"""Decide which cells of a plan to run now, and which earlier results to keep."""

import logging
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.old_results import update_signatures
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.model import Cell, Matrix, cell_id
from envdoctor.matrix.selectors import known_values, matches, resolve_selectors
from envdoctor.results.model import CellResult, Host, Results
from envdoctor.results.store import Store
from envdoctor.runner.cell_results import is_outdated, make_expectation_checker
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.runner.storing.recipe import make_stored_recipe

log = logging.getLogger(__name__)


class Schedule(Struct, frozen=True):
    """The cells that are due to run, and the earlier results (by cell id) and embedded files that stay."""

    plan: Plan
    due: list[Cell]
    repeat: int | None
    kept: dict[str, CellResult]
    kept_files: dict[str, str]
    # The results will hold a --pairwise sample, from this run or an earlier one.
    sampled: bool
    earlier: Results | None
    # The run is --rerun-failed.
    is_rerun: bool


def make_schedule(plan: Plan, options: RunOptions, earlier: Results | None, host: Host, store: Store) -> Schedule:
    """Compare the plan with the earlier results. Every cell is due, except with --resume or --rerun-failed."""
    if earlier is None:
        kept, pending, files = {}, set(), {}
    else:
        earlier = update_signatures(earlier, store.folder)
        check_expectation = make_expectation_checker(plan.matrix, store)
        kept = {cell.id: check_expectation(cell) for cell in _carry_over(earlier, plan, host)}
        if earlier.host.platform == host.platform:
            check_same_matrix(plan.matrix, earlier, len(kept), store.folder)
        pending, files = set(map(_split_id, earlier.pending)), earlier.files
    due = [cell for cell in plan.cells if _is_due(kept.get(cell.id), _split_id(cell.id) in pending, options)]
    runs_every_cell = not options.only and (options.resume or not options.rerun_failed)
    keeps_sample = bool(earlier and earlier.sampled) and not runs_every_cell
    return Schedule(plan, due, options.repeat, kept, files, plan.sampled or keeps_sample, earlier, options.rerun_failed)


def _split_id(name: str) -> frozenset[str]:
    """Return the parts of an id. They do not depend on the order of the axes."""
    return frozenset(name.split(","))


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
    current_ids = {_split_id(name): name for name in grid}
    kept = []
    for old in earlier.cells:
        name = current_ids.get(_split_id(old.id))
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
            grid[in_order if _split_id(in_order) == _split_id(cell.id) else cell.id] = None
    return grid


_ADVICE = 'Give each matrix its own "name", or choose another --out.'


def check_same_matrix(matrix: Matrix, earlier: Results, kept_cells: int, folder: Path) -> None:
    """Refuse to retire every cell of a matrix file that still exists. Warn if this may be an edit of the same one."""
    source = Path(earlier.source)
    is_other_file = source.is_file() and not source.samefile(matrix.path)
    retires_all = bool(earlier.cells) and not kept_cells
    if is_other_file and retires_all:
        raise EnvdoctorError(
            f"{folder} holds the results of {source}, and {matrix.path} would retire all its cells. {_ADVICE}"
        )
    if is_other_file:
        log.warning("%s holds the results of %s, and %s now continues them. %s", folder, source, matrix.path, _ADVICE)
    elif retires_all and (earlier.axes.keys() != matrix.axes.keys() or not _discovers_values(earlier)):
        log.warning(
            "None of the cells stored in %s is in %s, so all are retired. Are these two matrices? %s",
            folder,
            matrix.path,
            _ADVICE,
        )


def _discovers_values(results: Results) -> bool:
    return any(value.group for axis in results.axis_info.values() for value in axis.values.values())
