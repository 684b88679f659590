"""`matrix replay`: a stored cell, rebuilt from its lock."""

import re
import tarfile
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import open_engine
from envdoctor.engines.protocol import BuiltEnvironment, Engine, Progress
from envdoctor.errors import EnvdoctorError, SetupError, Unavailable, suggest
from envdoctor.matrix import scalars
from envdoctor.matrix.model import Cell
from envdoctor.matrix.recipe import FileRef, Recipe
from envdoctor.packages.file_cache import FileCache
from envdoctor.results.model import CellResult, Lock, Results
from envdoctor.runner.measure import Measurement, Task, measure_cell, prepare_environment
from envdoctor.runner.options import RunOptions
from envdoctor.settings import shipped
from envdoctor.util.fs import content_hash
from envdoctor.util.package_names import canonical_name


class Replay(Struct, frozen=True):
    stored: CellResult
    measured: Measurement
    not_restored: list[str]


def replay(results: Results, name: str, options: RunOptions, progress: Progress) -> Replay:
    stored = _stored_cell(results, name)
    recipe = stored.recipe
    if recipe is None:
        raise EnvdoctorError(f'Cell "{name}" was stored without its recipe.')
    resolvers = Resolvers.of(options.settings)
    with open_engine(options.engine, resolvers) as engine:
        _restore_files(recipe, results, resolvers.inputs)
        task, environment = _closest_environment(engine, resolvers.inputs, stored, recipe, progress)
        measured = measure_cell(engine, resolvers.inputs, environment, replace(task, repeat=options.repeat))
    differences = [] if isinstance(environment, SetupError) else _differences(stored, measured.result)
    return Replay(stored, measured, differences)


def _stored_cell(results: Results, name: str) -> CellResult:
    parts = set(filter(None, name.split(",")))
    found = [cell for cell in results.cells if cell.id == name] or [
        cell for cell in results.cells if parts <= set(cell.id.split(","))
    ]
    if len(found) != 1:
        raise EnvdoctorError(
            f'"{name}" names {len(found)} cells, not one. {suggest(name, (c.id for c in found or results.cells))}'
        )
    return found[0]


def _restore_files(recipe: Recipe, results: Results, inputs: FileCache) -> None:
    try:
        for name in (
            *recipe.files,
            *recipe.environment.sources,
            *(package.name for package in recipe.environment.pip.local),
        ):
            scalars.relative_path(name)
        for file in recipe.local_files:
            if not inputs.has(file) and file.digest in results.files:
                inputs.unpack(file, b64decode(results.files[file.digest]))
    except (ValueError, EOFError, tarfile.TarError) as error:
        raise EnvdoctorError(f"The results' files are damaged: {error}") from None
    for file in recipe.local_files:
        for folder in (Path(results.source).parent, Path(), shipped("matrices")):
            with suppress(OSError, SetupError):
                inputs.add_local(folder, [file])
        if not inputs.has(file):
            raise Unavailable(
                f'"{file.path}" could not be restored: it is not in the results, and no file here has its content. '
                "Run this in the matrix's folder, as it was then."
            )


def _closest_environment(
    engine: Engine, inputs: FileCache, stored: CellResult, recipe: Recipe, progress: Progress
) -> tuple[Task, BuiltEnvironment | SetupError]:
    """Try the whole lock, and then let go of the pins that each failure names."""
    lock = stored.lock if engine.host.engine != "local" else replace(stored.lock, base=None, apt={})
    while True:
        pinned = _pinned(recipe, lock)
        task = Task(Cell(stored.id, stored.values, pinned, content_hash(pinned.environment)))
        environment = prepare_environment(engine, inputs, [task], progress)
        if not isinstance(environment, SetupError) or (looser := _loosened(lock, environment)) == lock:
            return task, environment
        lock = looser


def _pinned(recipe: Recipe, lock: Lock) -> Recipe:
    spec = recipe.environment
    apt = {package.partition("=")[0]: package for package in spec.apt} | {
        name: f"{name}={at}" for name, at in lock.apt.items()
    }
    # What lies beside the compilers in their own prefix, `compilers/name`, follows from them.
    conda = [f"{name} =={at} {lock.conda_builds.get(name, '*')}" for name, at in lock.conda.items() if "/" not in name]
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
            sources={
                name: FileRef(git=file.git, ref=lock.commits[name]) if name in lock.commits else file
                for name, file in spec.sources.items()
            },
        ),
    )


def _loosened(lock: Lock, error: SetupError) -> Lock:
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
    candidates = (without_named, replace(lock, apt={}), replace(lock, conda={}), replace(lock, pip_pins=[]))
    return next((candidate for candidate in candidates if candidate != lock), lock)


def _differences(then: CellResult, now: CellResult) -> list[str]:
    pairs = [("platform", then.platform, now.platform), ("base", then.lock.base, now.lock.base)]
    for kind in ("apt", "conda", "conda_builds", "pip", "commits"):
        before, after = getattr(then.lock, kind), getattr(now.lock, kind)
        pairs += [(f"{kind} {name}", before.get(name), after.get(name)) for name in sorted(before | after)]
    return [f"{what}: was {was or 'absent'}, is {now_is or 'absent'}" for what, was, now_is in pairs if was != now_is]
