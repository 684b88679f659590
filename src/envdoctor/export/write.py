"""Decide what an export holds, and write its folder."""

import logging
import os
import re
import shlex
from pathlib import Path

from msgspec.structs import replace

from envdoctor.engines.common import ACTIVATE, SYSTEM_PATH, BuiltEnvironment, Resolvers, attempt_variables
from envdoctor.engines.docker.dockerfile import SOURCES, hides_python_libraries, render, render_pip_script
from envdoctor.errors import EnvdoctorError
from envdoctor.export.dockerfile import BUILT_IN_LOCALES, format_dockerfile, reads_context
from envdoctor.export.issue import format_issue, hide_folders, list_differences
from envdoctor.export.pip_script import format_pip_script
from envdoctor.matrix.local_files import walk_files
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import FileRef, Recipe
from envdoctor.packages.conda import private_libraries
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.privacy.redaction import MASK, is_public, redact
from envdoctor.report.views.commands import can_export
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.runner.storing import (
    describe_files,
    describe_held_back,
    list_read,
    make_stored_recipe,
    register_secrets,
    restore_files,
    select_shared,
)
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, copy, remove
from envdoctor.util.platforms import machine_name
from envdoctor.util.regex import expand_posix_classes
from envdoctor.util.units import format_size, parse_size
from envdoctor.util.versions import minor_version

_OWN_NAMES = {
    *("issue.md", "run.sh", "steps.sh", "install.sh", "private_libraries.py"),
    *("dockerfile", ".dockerignore", "sources", "packages"),
}
_IMAGE_FOLDER = "/opt/repro"
log = logging.getLogger(__name__)


def export_cell(results: Results, cell: CellResult, log: str | None, resolvers: Resolvers, folder: Path) -> list[str]:
    """Write the export to a new or empty folder. Return the ways in which it differs from what was measured."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise EnvdoctorError(f"{folder} exists and is not an empty folder. Choose another --out.")
    recipe = cell.recipe
    if recipe is None:
        raise EnvdoctorError(f'Cell "{cell.id}" was stored without its recipe.')
    # Older results may hold a recipe's secrets.
    register_secrets(Cell(cell.id, cell.values, recipe, ""))
    recipe = make_stored_recipe(Cell(cell.id, cell.values, recipe, ""))
    if not all(name.isidentifier() for name in recipe.pass_env):
        raise EnvdoctorError(f'Cell "{cell.id}" is damaged: pass_env has something other than names.')
    if not can_export(cell):
        raise EnvdoctorError(f'Cell "{cell.id}" has no environment to export. It is {cell.outcome}: {cell.summary}')
    read_indexes(())  # so that `redact` knows this machine's indexes
    recipe = restore_files(cell, recipe, results, resolvers.files, with_history=False)
    docker = _needs_docker(recipe, cell.lock)
    notes = list_differences(results, cell, recipe, docker=docker)

    clash = any(Path(name).parts[0].lower() in _OWN_NAMES for name in recipe.files)
    files_folder = "files/" if clash else ""
    contents, downloads = _place_files(recipe, cell.lock, files_folder, docker=docker)
    contents = {name: resolvers.files.pin_git_ref(file) for name, file in contents.items()}
    paths = _list_exported(results, recipe, contents, files_folder, resolvers.files, notes)
    pip_script = format_pip_script(recipe.environment, cell.lock, notes) if recipe.environment.pip else ""
    if docker:
        scripts = _format_docker_files(recipe, cell, pip_script, contents, downloads)
    else:
        python = cell.lock.conda["python"]
        minor = minor_version(python)
        values = {"python": python, "minor": minor, "pip": pip_script, "path": SYSTEM_PATH, "passed": recipe.pass_env}
        scripts = {"run.sh": render("export/run-uv.sh.j2", **values)}
    scripts["steps.sh"] = _format_steps(recipe, cell.lock, files_folder, docker=docker)
    texts = {name: redact(text).rstrip() + "\n" for name, text in scripts.items()}
    if any(redact(text) != text or MASK in text for text in scripts.values()):
        notes.append("Credentials or private addresses were removed from the commands. Put in your own.")
    issue = format_issue(results, cell, recipe, log, notes, docker=docker)
    texts["issue.md"] = redact(hide_folders(issue, resolvers.settings.cache))
    _write_folder(folder, paths, texts)
    return notes


def _needs_docker(recipe: Recipe, lock: Lock) -> bool:
    """Return whether the cell needs more than uv can provide. uv has no Python below 3.7 to download."""
    spec = recipe.environment
    if spec.container_keys or spec.conda or spec.sources or spec.setup or recipe.memory:
        return True
    if recipe.machine.keys() & {"user", "cpus", "shm"} or recipe.machine.get("locale", "C") not in BUILT_IN_LOCALES:
        return True
    return not re.match(r"3\.([7-9]|\d\d)", lock.conda.get("python", ""))


def _place_files(
    recipe: Recipe, lock: Lock, files_folder: str, *, docker: bool
) -> tuple[dict[str, FileRef], dict[str, FileRef]]:
    """Return the files to put in the export, by name, and those that `docker build` fetches, by their path."""
    spec = recipe.environment
    contents = {f"packages/{package.name}": package.file for package in spec.pip.local}
    downloads = {}
    for name, file in recipe.files.items():
        if docker and is_public(file.url or ""):
            downloads[f"{_IMAGE_FOLDER}/{files_folder}{name}"] = file
        else:
            contents[files_folder + name] = file
    for name, file in spec.sources.items():
        pinned = replace(file, ref=lock.commits.get(name, file.ref))
        if is_public(file.url or file.git or "") and not reads_context(spec.dockerfile):
            downloads[f"{SOURCES}/{name}"] = pinned
        else:
            contents[f"sources/{name}"] = pinned
    return contents, downloads


def _format_docker_files(
    recipe: Recipe, cell: CellResult, pip_script: str, contents: dict[str, FileRef], downloads: dict[str, FileRef]
) -> dict[str, str]:
    """Return the Dockerfile, the scripts that it runs, and run.sh."""
    spec = recipe.environment
    copies_sources = any(name.startswith("sources/") for name in contents)
    options = [] if recipe.network else ["--network", "none"]
    options += [f"--env={name}" for name in recipe.pass_env]
    if "shm" in recipe.machine:
        options += ["--shm-size", recipe.machine["shm"]]
    if recipe.memory:
        options += ["--memory", format_size(recipe.memory), "--memory-swap", format_size(recipe.memory)]
    run = shlex.join(["docker", "run", "--rm", *options])
    variables = re.findall(r"\$\{(UV_INDEX(?=-)|URL_OF_\w+)", pip_script)
    machine = machine_name(cell.platform.partition("/")[2] or "amd64")
    dockerfile = format_dockerfile(
        recipe, cell.lock, machine, copies_sources=copies_sources, downloads=downloads, install_variables=variables
    )
    files = {
        "Dockerfile": f"# docker build -t repro . && {run} repro\n{dockerfile}",
        "run.sh": render("export/run-docker.sh.j2", run=run, variables=variables),
    }
    if pip_script:
        files["install.sh"] = render_pip_script(pip_script, spec.python, activate=ACTIVATE if cell.lock.conda else "")
    if cell.lock.conda and hides_python_libraries(spec):
        files["private_libraries.py"] = Path(private_libraries.__file__).read_text(encoding="utf-8")
    return files


def _format_steps(recipe: Recipe, lock: Lock, files_folder: str, *, docker: bool) -> str:
    """Return the script that runs `build` and `run` in a finished environment."""
    variables = attempt_variables(BuiltEnvironment("", lock, {}, ""), replace(recipe, pass_env=()))
    assignments = [shlex.quote(f"{name}={value}") for name, value in variables.items()]
    if docker and "LANG" in variables and "LANG" not in recipe.env and "locale" not in recipe.machine:
        assignments[list(variables).index("LANG")] = f'"LANG=${{LANG:-{variables["LANG"]}}}"'
    stack = recipe.machine.get("stack", "")
    stack_bytes = parse_size(stack)
    python = lock.installed_version("python", "python") or ""
    return render(
        "export/steps.sh.j2",
        recipe=recipe,
        files=[files_folder + name for name in sorted({Path(name).parts[0] for name in recipe.files})],
        activate=ACTIVATE if docker and lock.conda else "",
        assignments=assignments,
        stack=stack_bytes >> 10 if stack_bytes else stack,
        # Perl knows POSIX classes, and Debian always has it.
        match_in_python=python.startswith("3") and expand_posix_classes(recipe.output or "") == recipe.output,
    )


def _write_folder(folder: Path, paths: dict[str, Path | None], texts: dict[str, str]) -> None:
    """Write everything under a temporary name first, so that a failure leaves nothing behind."""
    existed = folder.exists()
    partial = folder / (PARTIAL_PREFIX + os.urandom(4).hex())
    partial.mkdir(parents=True)
    try:
        for name, path in paths.items():
            if path:
                copy(path, partial / name)
            else:
                (partial / name).mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            atomic_write(partial / name, text)
        (partial / "run.sh").chmod(0o755)
    except BaseException:
        remove(partial if existed else folder)
        raise
    for path in list(partial.iterdir()):
        path.rename(folder / path.name)
    partial.rmdir()


def _list_exported(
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
