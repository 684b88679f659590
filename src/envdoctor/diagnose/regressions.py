"""`matrix run --diagnose`: find the package behind a regression, by mixing a lock with the last passing one."""

import logging
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from envdoctor.analysis.cell_history import was_measured_locally
from envdoctor.diagnose.answer import Conclusion
from envdoctor.diagnose.diagnosis import Diagnosis
from envdoctor.diagnose.investigation import Investigation
from envdoctor.diagnose.model import Side, list_differences
from envdoctor.diagnose.python.environments import Contents, Environments, WorkspacePool, make_requirements
from envdoctor.diagnose.python.mixer import Mixer
from envdoctor.diagnose.python.trials import PythonTrials
from envdoctor.engines.build import Resolvers
from envdoctor.engines.choose import EngineName, open_engine
from envdoctor.engines.protocol import AttemptResult, Engine
from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.recipe import Recipe
from envdoctor.results.model import CellResult, ProvedCause, Results
from envdoctor.runner.analyze import read_last_good
from envdoctor.runner.options import RunOptions
from envdoctor.runner.stored_files import restore_files
from envdoctor.supervisor.protocol import Step
from envdoctor.util.package_names import canonical_name

log = logging.getLogger(__name__)

# One bad release can break hundreds of cells, and a nightly job has a time limit.
MAX_DIAGNOSES = 5


class _FullBuilds:
    """Implements `Environments` for a recipe that builds something against its packages, and so must do that again."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def attempt(self, contents: Contents, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        spec = recipe.environment
        pins = make_requirements(contents, list(contents.pip))
        pip = replace(pins, options=spec.pip.options + pins.options, local=spec.pip.local)
        recipe = replace(recipe, environment=replace(spec, python=contents.python, conda=contents.conda, pip=pip))
        return self._engine.attempt(self._engine.prepare(recipe, lambda _: None), recipe, steps)

    def set_modules(self, modules: Mapping[str, Sequence[str]]) -> None:
        pass

    def close(self) -> None:
        pass


def add_causes(options: RunOptions, results: Results, folder: Path, stop: threading.Event) -> Results:
    """Return the results with the causes of each regression in which several packages moved."""
    last_good = read_last_good(folder, results)
    cells = {cell.id: cell for cell in results.cells}
    changes = list(results.changes)
    # One cell of each failure goes first.
    seen: set[str | None] = set()
    first: list[int] = []
    later: list[int] = []
    for number, change in enumerate(changes):
        is_known = change.cell in last_good and change.cell in cells
        if change.kind == "regressed" and is_known and len(change.packages) > 1 and not change.causes:
            signature = cells[change.cell].signature
            (later if signature in seen else first).append(number)
            seen.add(signature)
    for number in (first + later)[:MAX_DIAGNOSES]:
        name = changes[number].cell
        if stop.is_set():
            break
        try:
            changes[number] = replace(
                changes[number], causes=_diagnose(last_good[name], cells[name], results, options, stop)
            )
        except (EnvdoctorError, OSError) as error:
            log.warning("The regression of %s was not diagnosed: %s", name or results.name, error)
    return replace(results, changes=changes)


def _diagnose(
    before: CellResult, after: CellResult, results: Results, options: RunOptions, stop: threading.Event
) -> list[ProvedCause]:
    if after.recipe is None or "python" not in after.lock.conda:
        return []
    good, bad = _read_lock("the last passing run", before), _read_lock("this run", after)
    if not list_differences(good, bad):
        return []
    log.info("Diagnosing the regression of %s.", after.id or results.name)
    # The versions are pinned, and a limit on their dates could only exclude them.
    recipe = replace(after.recipe, environment=replace(after.recipe.environment, as_of=None))
    spec = recipe.environment
    resolvers = Resolvers.create(options.settings)
    recipe = restore_files(after, recipe, results, resolvers.files)
    investigation = Investigation(
        Diagnosis(good, bad, recipe, Conclusion("inconclusive")), ThreadPoolExecutor(options.workers)
    )
    engine_name: EngineName = "local" if was_measured_locally(results, after) else "docker"
    with ExitStack() as cleanup, ExitStack() as stack, investigation.explaining_errors():
        stack.callback(investigation.wait)
        engine = stack.enter_context(open_engine(engine_name, resolvers))
        environments: Environments = WorkspacePool(engine, {}, options.workers, lambda _: None)
        if spec.setup or spec.dockerfile or spec.sources or spec.pip.local or not spec.pip_isolation:
            environments = _FullBuilds(engine)
        cleanup.callback(environments.close)
        trials = PythonTrials(Mixer(good, bad, recipe, {}), environments, resolvers)
        investigation.search(trials, options.repeat or recipe.repeat, stop)
    conclusion = investigation.diagnosis.conclusion
    if not conclusion.causes:
        raise EnvdoctorError(conclusion.reason)
    return investigation.diagnosis.summarize().causes


def _read_lock(label: str, cell: CellResult) -> Side:
    """Return the packages of a cell that its recipe's own builds do not provide."""
    lock = cell.lock
    pins = {canonical_name(pin): pin for pin in lock.pip_pins}
    conda = {}
    if cell.recipe and cell.recipe.environment.conda:
        conda = {name: version for name, version in lock.conda.items() if name != "python" and "/" not in name}
    urls = {name: pin.partition(" @ ")[2] for name, pin in pins.items() if " @ " in pin}
    # A package that was built against the others has no pin.
    named = set(map(canonical_name, cell.recipe.environment.pip.named)) if cell.recipe else set()
    pip = {name: urls.get(name, version) for name, version in lock.pip.items() if name in pins or name in named}
    return Side(label, "listing", lock.conda.get("python"), pip, conda, conda_builds=lock.conda_builds, urls=urls)
