"""Choose the files that an export holds."""

import logging
from pathlib import Path

from envdoctor.matrix.local_files import walk_files
from envdoctor.matrix.recipe import FileRef, Recipe
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import Results
from envdoctor.runner.storing.files import describe_files, describe_held_back, list_read, select_shared

log = logging.getLogger(__name__)


def list_exported(
    results: Results,
    recipe: Recipe,
    contents: dict[str, FileRef],
    files_folder: str,
    cache: FileCache,
    notes: list[str],
) -> dict[str, Path | None]:
    """Return each file of `contents` that may leave, by its path in the export. None stands for an empty folder.

    What is left out is added to `notes`.
    """
    watched = {files_folder + name: name for name in recipe.watched_folders}
    exported: dict[str, Path | None] = {}
    held_back: dict[str, str] = {}
    for place, file in contents.items():
        content = cache.path(file)
        read = _list_read_by_any(results, watched[place]) if place in watched else None
        selection = select_shared(recipe, file, read, cache, is_package=place.startswith("packages/"))
        if content.is_dir():
            exported[place] = None
            for path in walk_files(content) if "" not in selection.held_back else ():
                if path.is_dir() and not (path.name.startswith(".") or any(path.iterdir())):
                    exported[f"{place}/{path.relative_to(content)}"] = None
        exported |= {str(Path(place, name)): content / name for name in selection.shared}
        held_back |= {str(Path(place, name)): reason for name, reason in selection.held_back.items()}
        if recipe.is_project(file):
            what = "its code, package data and build files" if read is None else "the files that the repro read"
            notes.append(f"{place} has only {what}.")
    if held_back:
        notes.append(
            f"Held back: {describe_held_back(held_back)}. "
            "If the repro needs one, add it without its secrets, or set publish: always in the matrix."
        )
    names = [name for name, path in exported.items() if path]
    if names:
        log.info("The export has these files of the repro: %s", describe_files(names))
    return exported


def _list_read_by_any(results: Results, name: str) -> set[str] | None:
    """Return what any cell read of a folder. A cell that fails early reads less than a fixed one will need."""
    reads = [read for cell in results.cells if (read := list_read(cell, name)) is not None]
    return set().union(*reads) if reads else None
