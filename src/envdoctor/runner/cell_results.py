"""Operations on cell results that `matrix run` and `report merge` share."""

from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.matrix.recipe import Recipe
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, InconclusiveRun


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
