"""Operations on cell results that `matrix run` and `report merge` share."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from envdoctor.evidence.cells import read_worst_output
from envdoctor.evidence.expect import compare_tests, is_expected
from envdoctor.evidence.model import Classification
from envdoctor.matrix.model import Expectation, Matrix
from envdoctor.matrix.recipe import Recipe
from envdoctor.matrix.selectors import matches, resolve_selectors
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, InconclusiveRun
from envdoctor.results.store import Store
from envdoctor.util.regex import RegexTimeoutError
from envdoctor.util.text import join_limited

_EXPECT_CAVEAT_PREFIX = "In expect, "


def merge_result(old: CellResult | None, new: CellResult) -> CellResult:
    """Return the result to store. If the new one measured nothing, keep the old one and note the failed try."""
    if new.outcome.measured or old is None or not old.outcome.measured:
        return new
    log = new.attempts[-1].log if new.attempts else None
    inconclusive = InconclusiveRun(new.outcome, new.summary, new.measured, log)
    return replace(old, lapse=inconclusive, outdated=is_outdated(old, new.recipe))


def is_outdated(old: CellResult, recipe: Recipe | None) -> bool:
    """Return whether a result was measured with another recipe. The order of packages follows the axes: ignore it."""
    if old.unknown_keys:
        return True
    return old.recipe != recipe and _sort_packages(old.recipe) != _sort_packages(recipe)


def _sort_packages(recipe: Recipe | None) -> Recipe | None:
    if recipe is None:
        return None
    spec = recipe.environment
    pip = replace(spec.pip, named=tuple(sorted(spec.pip.named)))
    spec = replace(spec, apt=tuple(sorted(spec.apt)), conda=tuple(sorted(spec.conda)), pip=pip)
    return replace(recipe, environment=spec, unset_env=tuple(sorted(recipe.unset_env)))


def make_expectation_checker(matrix: Matrix, store: Store) -> Callable[[CellResult], CellResult]:
    """Return a function that applies the matrix's first matching `expect` entry to a cell."""
    selectors = resolve_selectors(matrix, [when for when, _ in matrix.expect])
    expectations = [expectation for _, expectation in matrix.expect]

    def check_expectation(cell: CellResult) -> CellResult:
        indexes = [index for index, selector in enumerate(selectors) if matches(selector, cell.values)]
        return apply_expectation(cell, indexes, expectations, store)

    return check_expectation


def apply_expectation(
    cell: CellResult, indexes: Sequence[int], expectations: Sequence[Expectation], store: Store
) -> CellResult:
    """Return the cell with `expected` set by the first of the matching entries. With none, a pass is expected.

    If that entry names tests, then those that the other entries name are expected to fail too.
    """
    index = indexes[0] if indexes else None
    expectation = None if index is None else expectations[index]
    output = read_worst_output(cell, store) if expectation and expectation.output else ""
    classification = Classification.of(cell)
    caveats = [caveat for caveat in cell.caveats if not caveat.startswith(_EXPECT_CAVEAT_PREFIX)]
    try:
        expected = is_expected(classification, output, expectation)
    except RegexTimeoutError as error:
        expected = False
        caveats.append(f"{_EXPECT_CAVEAT_PREFIX}{error}.")
    entries = {}
    if expectation and expectation.tests and cell.evidence:
        entries = {other: expectations[other] for other in indexes if expectations[other].tests}
    tests, problems = compare_tests(cell.tests, entries)
    if problems:
        expected = False
        caveats.append(f"{_EXPECT_CAVEAT_PREFIX}the tests differ: {join_limited(problems, 5, '; ')}.")
    return replace(cell, tests=tests, expectation=index, expected=expected, caveats=caveats)


def exit_code(cells: Sequence[CellResult], *, strict: bool, is_shard: bool = False) -> int:
    """Return 0 if all is as expected, 1 if a cell is unexpected, or 3 if the run could not measure.

    A shard may get only cells that are known not to install. Whether anything ran is then decided by the merge.
    """
    outcomes = {cell.latest_outcome for cell in cells}
    if Outcome.ERROR in outcomes or outcomes == {Outcome.UNAVAILABLE}:
        return 3
    if strict and Outcome.UNAVAILABLE in outcomes:
        return 3
    if any(cell.latest_outcome.measured and not cell.expected for cell in cells):
        return 1
    if outcomes and outcomes <= {Outcome.UNINSTALLABLE, Outcome.UNAVAILABLE} and not is_shard:
        return 3
    return 0
