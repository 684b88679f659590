"""How a run's cells join the results that were there before."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from envdoctor.analysis.analyze import analyze
from envdoctor.errors import EnvdoctorError
from envdoctor.evidence.expect import is_expected
from envdoctor.evidence.model import Classification
from envdoctor.matrix.expand.cells import expand
from envdoctor.matrix.model import Cell, Expectation, Matrix
from envdoctor.matrix.selectors import known_values, matches, resolve_selectors
from envdoctor.results.document import encode
from envdoctor.results.model import CellResult, Host, InconclusiveRun, Results
from envdoctor.results.store import Store, read_last_run
from envdoctor.runner.baseline import changes_since
from envdoctor.runner.measure import remove_recipe_credentials
from envdoctor.runner.options import RunOptions
from envdoctor.runner.plan import Plan
from envdoctor.util import clock
from envdoctor.util.regex import RegexTimeoutError

log = logging.getLogger(__name__)

_SLOW_EXPECT = "In expect, "


def recover_results(store: Store) -> Results | None:
    """The stored state. A run that was killed first takes its place in history."""
    earlier = store.read()
    if earlier and not earlier.finished:
        kept = read_last_run(store.folder)
        if kept is None or _measurements(kept) != _measurements(earlier):
            return finish_run(store, earlier, kept)
        # Otherwise it was killed before its first cell, and --resume needs its list of pending cells.
        if (kept.started, kept.pending) == (earlier.started, earlier.pending):
            store.settle(encode(kept))  # it was killed between its last two writes
            return kept
    return earlier


def finish_run(store: Store, results: Results, before: Results | None) -> Results:
    cells = sort_cells(results.cells, results.axes)
    results = analyze(replace(results, cells=cells, finished=clock.format_timestamp(clock.now())))
    results = replace(results, changes=changes_since(before, results, store.folder))
    store.finish(results)
    return results


def carry_over(earlier: Results | None, plan: Plan, host: Host) -> dict[str, CellResult]:
    """The earlier results of cells that are still in the grid."""
    if earlier is None:
        return {}
    if earlier.host.platform != host.platform:
        log.warning("The earlier results are from %s/%s, and stay in runs/ only.", earlier.host.os, earlier.host.arch)
        return {}
    grid: dict[str, Cell | None] = {cell.id: cell for cell in plan.cells}
    if any(cell.id not in grid for cell in earlier.cells):
        grid = _whole_grid(plan.matrix, earlier) | grid
    return {
        old.id: replace(
            old, fixes=[], outdated=old.recipe != remove_recipe_credentials(cell.recipe) if cell else old.outdated
        )
        for old in earlier.cells
        if old.id in grid
        for cell in [grid[old.id]]
    }


def _whole_grid(matrix: Matrix, earlier: Results) -> dict[str, Cell | None]:
    """None stands for a cell of a grid that is too large to expand."""
    with suppress(EnvdoctorError):
        return {cell.id: cell for cell in expand(matrix)}
    known = {name: frozenset(values) for name, values in known_values(matrix).items() if name in matrix.axes}
    excluded = resolve_selectors(matrix, matrix.exclude)
    return {
        cell.id: None
        for cell in earlier.cells
        if matches(known, cell.values) and not any(matches(e, cell.values) for e in excluded)
    }


def is_due(cell: Cell, old: CellResult | None, unfinished: set[str], options: RunOptions) -> bool:
    if not (options.resume or options.rerun_failed):
        return True
    if old is None:
        return options.resume
    return (
        not old.latest_outcome.measured
        or (options.resume and (old.outdated or cell.id in unfinished))
        or (options.rerun_failed and (not old.expected or old.flaky))
    )


def merge_result(old: CellResult | None, new: CellResult) -> CellResult:
    """A try that learned nothing never erases a measurement."""
    if new.outcome.measured or old is None or not old.outcome.measured:
        return new
    lapse = InconclusiveRun(new.outcome, new.summary, new.measured, new.attempts[-1].log if new.attempts else None)
    return replace(old, lapse=lapse, outdated=old.recipe != new.recipe)


def make_expectation_checker(matrix: Matrix, store: Store) -> Callable[[CellResult], CellResult]:
    """Judges a cell, whenever it was measured, by what the matrix expects now."""
    selectors = resolve_selectors(matrix, [when for when, _ in matrix.expect])
    expectations = [expectation for _, expectation in matrix.expect]

    def by_first_match(cell: CellResult) -> CellResult:
        index = next((index for index, selector in enumerate(selectors) if matches(selector, cell.values)), None)
        return apply_expectation(cell, index, expectations, store)

    return by_first_match


def apply_expectation(
    cell: CellResult, index: int | None, expectations: Sequence[Expectation], store: Store
) -> CellResult:
    expectation = None if index is None else expectations[index]
    worst = next((attempt for attempt in cell.attempts if attempt.outcome is cell.outcome), None)
    output = store.read_log(worst.log) if worst and expectation and expectation.output else ""
    classification = Classification(**{name: getattr(cell, name) for name in Classification.__struct_fields__})
    caveats = [caveat for caveat in cell.caveats if not caveat.startswith(_SLOW_EXPECT)]
    try:
        return replace(
            cell, expectation=index, expected=is_expected(classification, output, expectation), caveats=caveats
        )
    except RegexTimeoutError as slow:
        return replace(cell, expectation=index, expected=False, caveats=[*caveats, f"{_SLOW_EXPECT}{slow}."])


def _measurements(results: Results) -> dict[str, object]:
    return {cell.id: (cell.measured, cell.attempts, cell.lapse) for cell in results.cells}


def sort_cells(cells: Iterable[CellResult], axes: dict[str, list[str]]) -> list[CellResult]:
    places = {name: {value: place for place, value in enumerate(values)} for name, values in axes.items()}
    return sorted(
        cells, key=lambda cell: ([at.get(cell.values.get(name, ""), len(at)) for name, at in places.items()], cell.id)
    )
