"""List the ways in which an export differs from what was measured."""

from envdoctor.history.cell_history import was_measured_locally
from envdoctor.matrix.recipe import DEFAULT_BASE, Recipe
from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, Results


def list_differences(results: Results, cell: CellResult, recipe: Recipe, *, docker: bool) -> list[str]:
    """Return one sentence for each thing that does not carry over."""
    spec = recipe.environment
    notes = _describe_system(results, cell, recipe, docker)
    if spec.setup or spec.dockerfile:
        notes.append("The setup commands run as written, so what they download is not pinned.")
    if cell.lock.built_from_source:
        notes.append(
            f"Built from source, with build tools that are not pinned: {', '.join(cell.lock.built_from_source)}."
        )
    if cell.outcome is Outcome.CRASH and any(each.outcome is Outcome.CRASH and not each.exit for each in cell.attempts):
        notes.append("The process that crashes is a child whose parent hides it, so run.sh exits with 0.")
    if recipe.junit or recipe.artifacts or recipe.measure:
        notes.append("Test reports, artifacts and measurements are not collected. Read the output instead.")
    if recipe.pass_env:
        notes.append(
            f"These variables come from your shell, as their values are not stored: {', '.join(recipe.pass_env)}."
        )
    if cell.unknown_keys:
        notes.append(f"Recipe keys of a newer envdoctor are left out: {', '.join(cell.unknown_keys)}.")
    return notes


def _describe_system(results: Results, cell: CellResult, recipe: Recipe, docker: bool) -> list[str]:
    if not docker:
        python = "Python came from conda-forge. run.sh uses the build that uv finds, and your system's libraries."
        return [python] if recipe.network else [python, "run.sh does not cut off the network."]
    if was_measured_locally(results, cell):
        return [
            f"It was measured without a container. The export uses {DEFAULT_BASE}, "
            "which has no compiler and may lack other programs that the machine had. If so, add them to the Dockerfile."
        ]
    if cell.lock.base_made_locally:
        return ["The base was made with mmdebstrap. The export uses Debian's own image, by its tag."]
    return (
        [] if "@" in (recipe.environment.base or "") else ["The base image is named by its tag, which may have moved."]
    )
