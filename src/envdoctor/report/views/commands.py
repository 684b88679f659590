"""Build the command that runs one stored cell again, and the one that exports it."""

import shlex
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from envdoctor.history.cell_history import was_measured_locally
from envdoctor.outcome import Outcome
from envdoctor.results.document import RESULTS_FILE
from envdoctor.results.model import CellResult, Lock, Results


def format_replay_arguments(results: Results, cell: CellResult) -> str:
    """Return the part of `matrix replay` that follows the location of the results, quoted for a shell."""
    engine = "local" if was_measured_locally(results, cell) else "docker"
    return _join_arguments(cell, ["--engine", engine])


def format_export_arguments(cell: CellResult) -> str:
    """Return the part of `matrix export` that follows the location of the results, quoted for a shell."""
    return _join_arguments(cell, ["--out", "repro"])


def can_export(cell: CellResult) -> bool:
    """Return whether the cell has a recipe, and passed or failed in an environment that was built."""
    if cell.recipe is None or not (cell.outcome.failure or cell.outcome is Outcome.PASS):
        return False
    spec = cell.recipe.environment
    return cell.lock != Lock() or not (spec.python or spec.conda or spec.container_keys)


def _join_arguments(cell: CellResult, options: list[str]) -> str:
    if cell.id.startswith("-"):
        return shlex.join([*options, "--", cell.id])
    return shlex.join([cell.id, *options] if cell.id else options)


def format_replay_command(results: Results, cell: CellResult, folder: Path, site_url: str | None) -> str:
    """Return the whole command. It names the results by their URL, or by their path if the site has no URL."""
    location = str(folder.absolute() / RESULTS_FILE)
    if site_url:
        location = f"{site_url.rstrip('/')}/{quote(folder.name)}/{RESULTS_FILE}"
    return f"envdoctor matrix replay {shlex.quote(location)} {format_replay_arguments(results, cell)}"


def list_missing_files(results: Results, cell: CellResult) -> list[str]:
    """Return the local files that the cell needs and the results do not hold."""
    recipe = cell.recipe
    if recipe is None:
        return []
    if cell.read_files is not None and all(cell.read_files.values()):
        recipe = replace(
            recipe, files={name: file for name, file in recipe.files.items() if not recipe.is_project(file)}
        )
    return list(dict.fromkeys(str(file.path) for file in recipe.local_files if file.digest not in results.files))
