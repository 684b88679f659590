"""`matrix replay`: rebuild a stored cell from its lock, and run it again."""

import re
from collections.abc import Container

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import BuiltEnvironment, Engine, Progress, Resolvers, read_passed_variables
from envdoctor.errors import EnvdoctorError, SetupError, suggest
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import FileRef, Recipe
from envdoctor.packages.file_cache import FileCache
from envdoctor.packages.pip.installer import find_shell_variables
from envdoctor.privacy.redaction import MASK
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.runner.cells.measure import MeasuredCell, Task, measure_cell, prepare_environment
from envdoctor.runner.options import RunOptions
from envdoctor.runner.storing import restore_files
from envdoctor.util.fs import content_hash
from envdoctor.util.package_syntax import APT, canonical_name

_MIN_FLAKY_ATTEMPTS = 10


class Replay(Struct, frozen=True):
    """A stored cell, its new measurement, and the ways in which the new environment differs."""

    stored: CellResult
    measured: MeasuredCell
    not_restored: list[str]


def replay(
    results: Results, name: str, options: RunOptions, progress: Progress, allowed_variables: Container[str] = ()
) -> Replay:
    """Rebuild and run the stored cell that `name` identifies."""
    stored = find_stored_cell(results, name)
    recipe = stored.recipe
    if recipe is None:
        raise EnvdoctorError(f'Cell "{name}" was stored without its recipe.')
    _check_variables(recipe, allowed_variables)
    repeat = options.repeat
    if stored.flaky and not repeat:
        # One pass would say nothing.
        repeat = max(len(stored.attempts), _MIN_FLAKY_ATTEMPTS)
    resolvers = Resolvers.create(options.settings)
    with open_engine(options.engine, resolvers) as engine:
        restored = restore_files(stored, recipe, results, resolvers.files)
        task, environment = _build_closest_environment(engine, resolvers.files, stored, restored, progress)
        measured = measure_cell(engine, resolvers.files, environment, replace(task, repeat=repeat))
    differences = [] if isinstance(environment, SetupError) else _list_differences(stored, measured.result)
    for name, file in recipe.files.items():
        if restored.files[name] != file:
            differences.append(f"folder {name}: only the files that the cell read are in the results")
    for name in sorted(recipe.pass_env - read_passed_variables(recipe).keys()):
        differences.append(f"variable {name}: its value is not stored, and it is not set here")
    if MASK.encode() in msgspec.json.encode(recipe):
        differences.append(f"the recipe has {MASK} in place of a secret")
    for key in stored.unknown_keys:
        differences.append(f"recipe key {key}: written by a newer envdoctor, and unknown to this one")
    return Replay(stored, measured, differences)


def find_stored_cell(results: Results, name: str) -> CellResult:
    """Return the cell with this id, or the only one that has all these `axis=value` parts."""
    parts = set(filter(None, name.split(",")))
    found = [cell for cell in results.cells if parts <= set(cell.id.split(","))]
    found = [cell for cell in found if cell.id == name] or found
    if len(found) != 1:
        ids = [cell.id for cell in found or results.cells]
        raise EnvdoctorError(f'"{name}" names {len(found)} cells, not one. {suggest(name, ids)}')
    return found[0]


def _check_variables(recipe: Recipe, allowed: Container[str]) -> None:
    """Refuse to send a variable of this shell to a repro or an index that somebody else's results may have named."""
    for name in read_passed_variables(recipe):
        if name not in allowed:
            raise EnvdoctorError(
                f"The stored cell would read your variable {name}. If you want that, add --allow-variable {name}."
            )
    for option in recipe.environment.pip.options:
        for name in find_shell_variables(option):
            if name not in allowed:
                raise EnvdoctorError(
                    f"The stored cell would send your variable {name} to this index: {option}. "
                    f"If you want that, add --allow-variable {name}."
                )


def _build_closest_environment(
    engine: Engine, inputs: FileCache, stored: CellResult, recipe: Recipe, progress: Progress
) -> tuple[Task, BuiltEnvironment | SetupError]:
    """Build from the whole lock. If a pinned version is no longer available, unpin it and try again."""
    lock = stored.lock if engine.host.engine != "local" else replace(stored.lock, base=None, apt={})
    while True:
        pinned = _pin_recipe(recipe, lock)
        task = Task(Cell(stored.id, stored.values, pinned, content_hash(pinned.environment)))
        environment = prepare_environment(engine, inputs, [task], progress)
        looser = _unpin(lock, environment) if isinstance(environment, SetupError) else lock
        if looser == lock:
            return task, environment
        lock = looser


def _pin_recipe(recipe: Recipe, lock: Lock) -> Recipe:
    """Return the recipe with every version in the lock pinned."""
    spec = recipe.environment
    apt = {package.partition("=")[0]: package for package in spec.apt}
    for name, version in lock.apt.items():
        apt[name] = APT.write_pin(name, version)
    conda = []
    for name, version in lock.conda.items():
        # A name such as `compilers/name` is a dependency of the compilers, and comes with them.
        if "/" not in name:
            conda.append(f"{name} =={version} {lock.conda_builds.get(name, '*')}")
    sources = dict(spec.sources)
    for name, file in spec.sources.items():
        if name in lock.commits:
            sources[name] = FileRef(git=file.git, ref=lock.commits[name])
    by_url = tuple(pin for pin in lock.pip_pins if " @ " in pin)
    named = tuple(item for item in spec.pip.named if canonical_name(item) not in map(canonical_name, by_url))
    constraints = tuple(pin for pin in lock.pip_pins if pin not in by_url)
    return replace(
        recipe,
        environment=replace(
            spec,
            base=lock.base or spec.base,
            apt=tuple(apt.values()) if spec.apt else (),
            conda=(*spec.conda, *conda),
            pip=replace(spec.pip, named=named + by_url, constraints=spec.pip.constraints + constraints),
            as_of=None if lock.conda and (lock.pip_pins or not spec.pip) else spec.as_of,
            sources=sources,
        ),
    )


def _unpin(lock: Lock, error: SetupError) -> Lock:
    """Return the lock without the pins that the error names, or else without one whole kind of package."""
    if lock.base and lock.base in error.summary:
        return replace(lock, base=None)
    if not error.outcome.measured:
        return lock
    words = set(re.findall(r"[\w.+-]+", error.summary))
    without_named = replace(
        lock,
        apt={name: version for name, version in lock.apt.items() if name not in words},
        conda={name: version for name, version in lock.conda.items() if name not in words},
        pip_pins=[pin for pin in lock.pip_pins if canonical_name(pin) not in words],
    )
    for candidate in (without_named, replace(lock, apt={}), replace(lock, conda={}), replace(lock, pip_pins=[])):
        if candidate != lock:
            return candidate
    return lock


def _list_differences(stored: CellResult, replayed: CellResult) -> list[str]:
    rows = [("platform", stored.platform, replayed.platform), ("base", stored.lock.base, replayed.lock.base)]
    for field in ("apt", "conda", "conda_builds", "pip", "commits"):
        before, after = getattr(stored.lock, field), getattr(replayed.lock, field)
        rows += [(f"{field} {name}", before.get(name), after.get(name)) for name in sorted(before | after)]
    return [f"{what}: was {old or 'absent'}, is {new or 'absent'}" for what, old, new in rows if old != new]
