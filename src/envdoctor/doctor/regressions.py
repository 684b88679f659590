"""`matrix run --diagnose`: find the package behind a regression, by mixing a lock with the last passing one."""

import logging
import threading
from pathlib import Path

from msgspec.structs import replace

from envdoctor.doctor.diagnosis import Diagnosis
from envdoctor.doctor.mixer import Mixer
from envdoctor.doctor.model import Side, compare_sides
from envdoctor.doctor.rebuilt import PythonTrials
from envdoctor.doctor.run import investigate
from envdoctor.doctor.setup import Setup
from envdoctor.engines.choose import open_engine
from envdoctor.engines.common import Resolvers
from envdoctor.errors import EnvdoctorError
from envdoctor.history.cell_history import was_measured_locally
from envdoctor.history.record import read_last_good
from envdoctor.matrix.recipe import SYSTEM_PYTHON
from envdoctor.results.model import CellResult, ProvedCause, Results
from envdoctor.runner.options import RunOptions
from envdoctor.runner.storing import restore_files
from envdoctor.trials.environments import Environments, FullBuilds, WorkspacePool
from envdoctor.util.package_syntax import canonical_name
from envdoctor.util.versions import minor_version

log = logging.getLogger(__name__)

# One bad release can break hundreds of cells, and a nightly job has a time limit.
MAX_DIAGNOSES = 5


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
            causes = _diagnose(last_good[name], cells[name], results, options, stop)
            changes[number] = replace(changes[number], causes=causes)
        except (EnvdoctorError, OSError) as error:
            log.warning("The regression of %s was not diagnosed: %s", name or results.name, error)
    return replace(results, changes=changes)


def _diagnose(
    before: CellResult, after: CellResult, results: Results, options: RunOptions, stop: threading.Event
) -> list[ProvedCause]:
    good, bad = _read_lock("the last passing run", before), _read_lock("this run", after)
    if after.recipe is None or not (after.lock.installed_version("python", "python") and compare_sides(good, bad)):
        raise EnvdoctorError("only the pip and conda packages of a cell with a Python can be tried, and none moved")
    log.info("Diagnosing the regression of %s.", after.id or results.name)
    # The versions are pinned, and a limit on their dates could only exclude them.
    spec = replace(after.recipe.environment, as_of=None)
    resolvers = Resolvers.create(options.settings)
    recipe = restore_files(after, replace(after.recipe, environment=spec), results, resolvers.files)

    def open_trials(setup: Setup) -> PythonTrials:
        is_local = was_measured_locally(results, after)
        engine = setup.engines.enter_context(open_engine("local" if is_local else "docker", resolvers))
        builds = spec.setup or spec.dockerfile or spec.sources or spec.pip.local or not spec.pip_isolation
        environments: Environments = WorkspacePool(engine, {}, options.workers, lambda _: None)
        if builds or spec.python == SYSTEM_PYTHON:
            environments = FullBuilds(engine)
        setup.leftovers.callback(environments.close)
        return PythonTrials(Mixer(good, bad, recipe, {}), environments, resolvers)

    diagnosis = Diagnosis(good, bad, recipe)
    investigate(diagnosis, open_trials, options, stop=stop, proves_fix=False)
    if not diagnosis.conclusion.causes:
        raise EnvdoctorError(diagnosis.conclusion.reason)
    return diagnosis.summarize().causes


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
    # A trial cannot change the system's Python, and needs its version only for the markers of requirements.
    python = lock.conda.get("python") or (lock.system_python and minor_version(lock.system_python))
    return Side(label, "listing", python, pip, conda, conda_builds=lock.conda_builds, urls=urls)
