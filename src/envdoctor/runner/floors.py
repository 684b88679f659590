"""For a cell that fails only under a low `resolution`, run the trials that find the lowest releases that work."""

import logging
import shlex
import threading
import time
from contextlib import suppress

from msgspec.structs import replace
from packaging.requirements import Requirement

from envdoctor.analysis.floors import Floors, describe_floors, find_floors
from envdoctor.engines.build import Resolvers
from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.model import Cell, Discovery
from envdoctor.matrix.recipe import HIGHEST, Recipe
from envdoctor.outcome import Outcome
from envdoctor.packages.discovery import list_versions
from envdoctor.packages.manager import ReleaseSources
from envdoctor.packages.pip.installer import list_tools, read_environment_indexes
from envdoctor.results.model import CellResult, RaisedFloor, Results
from envdoctor.runner.measure import Measurement, Task
from envdoctor.runner.pool import Executor
from envdoctor.util.fs import content_hash
from envdoctor.util.package_names import canonical_name

log = logging.getLogger(__name__)

# All searches of a run share this time.
_MAX_SECONDS = 1800
# Prints what the local projects require. Only their built metadata knows, whatever the build system.
_PRINT_REQUIREMENTS = """\
import glob, io, sysconfig
for path in glob.glob(sysconfig.get_paths()["purelib"] + "/*.dist-info/direct_url.json"):
    if '"file:' in open(path).read():
        for line in io.open(path.replace("direct_url.json", "METADATA"), encoding="utf-8"):
            if line.startswith("Requires-Dist:"):
                print(line.strip())
"""


def add_floors(
    results: Results, due: list[Cell], executor: Executor, resolvers: Resolvers, stop: threading.Event
) -> Results:
    """Return the results with `floors` on one of the `due` cells of each failure, where a search finds some."""
    cells = {cell.id: cell for cell in results.cells}
    trials = _Trials(executor, stop)
    for cell in due:
        if cell.id in cells and not cells[cell.id].lapse:
            trials.known[content_hash(cell.recipe)] = cells[cell.id]
    explained = set()
    for cell in due:
        result = trials.known.get(content_hash(cell.recipe))
        if not result or cell.recipe.environment.resolution == HIGHEST or result.flaky:
            continue
        failure = (result.outcome, result.signature or result.summary)
        if failure in explained or not (result.outcome.failure or result.outcome is Outcome.UNINSTALLABLE):
            continue
        try:
            floors = _search(cell, result, trials, resolvers)
        except SetupError as error:
            caveat = f"The search for the lowest releases that work was not finished: {error}."
            log.warning("%s", caveat)
            cells[result.id] = replace(result, caveats=[*result.caveats, caveat])
            continue
        if floors:
            explained.add(failure)
            result = replace(result, floors=floors)
            if result.outcome is Outcome.UNINSTALLABLE:  # it has no finding to say so
                result = replace(result, summary=" ".join([result.summary, "—", *describe_floors(result)]))
            cells[result.id] = result
    return replace(results, cells=list(cells.values()))


class _Trials:
    """Runs recipes that are not cells of the matrix, each at most once. `known` has the results by recipe."""

    def __init__(self, executor: Executor, stop: threading.Event) -> None:
        self.known: dict[str, CellResult] = {}
        self._executor = executor
        self._stop = stop
        self._deadline = time.monotonic() + _MAX_SECONDS

    def run(self, name: str, recipe: Recipe) -> CellResult:
        """Return the result of a recipe. Raise Unavailable if it has none, or cannot be relied on."""
        key = content_hash(recipe)
        if key not in self.known:
            self.known[key] = self.measure(name, recipe).result
            log.info("Looking for the lowest releases that work: %s  %s", name, self.known[key].outcome)
        result = self.known[key]
        if result.flaky or not result.outcome.measured:
            raise Unavailable(f"{name} is flaky" if result.flaky else result.summary)
        return result

    def measure(self, name: str, recipe: Recipe) -> Measurement:
        """Run a recipe, and return its result and logs."""
        task = Task(Cell(name, {}, recipe, content_hash(recipe.environment)))
        for measurement in self._executor.measure([task], self._stop):
            if time.monotonic() > self._deadline:
                break
            if measurement:
                return measurement
        raise Unavailable("it was interrupted" if self._stop.is_set() else "its time was used up")


def _search(cell: Cell, failing: CellResult, trials: _Trials, resolvers: Resolvers) -> list[RaisedFloor]:
    """Return the floors that make the cell pass, or [] if it does not pass with the newest releases either."""
    spec = cell.recipe.environment
    newest = replace(cell.recipe, environment=replace(spec, resolution=HIGHEST))
    passing = trials.run("the newest releases", newest)
    if passing.outcome is not Outcome.PASS:
        return []
    declared = _read_declared(newest, passing, trials)
    may_blame_any = spec.resolution == "lowest" and failing.lock.pip
    sources = ReleaseSources(read_environment_indexes(spec), resolvers.conda)
    releases = {}
    for name in sorted(passing.lock.pip.keys() & (failing.lock.pip if may_blame_any else declared)):
        highest = passing.lock.pip[name]
        if failing.lock.pip.get(name) == highest or name in list_tools(spec):
            continue
        wanted = Discovery("pip", name, range=f"<{highest}")
        versions = list_versions(wanted, sources, resolvers.resolutions)
        if name in declared:
            versions = list(declared[name].specifier.filter(versions))
        releases[name] = [*versions, highest]

    def trial(floors: Floors) -> CellResult:
        bounds = [f"{name}>={version}" for name, version in sorted(floors.items())]
        pip = replace(spec.pip, constraints=(*spec.pip.constraints, *bounds))
        return trials.run(" ".join(bounds), replace(cell.recipe, environment=replace(spec, pip=pip)))

    found = find_floors(releases, trial)
    return [replace(floor, declared=str(declared.get(floor.name, "")) or None) for floor in found]


def _read_declared(recipe: Recipe, passing: CellResult, trials: _Trials) -> dict[str, Requirement]:
    """Return the requirements of the recipe and of its local projects that apply in this cell, by package."""
    pip = recipe.environment.pip
    lines = list(pip.named)
    if pip.local:
        script = f"python -c {shlex.quote(_PRINT_REQUIREMENTS)}"
        printed = trials.measure("the project's requirements", Recipe(script, recipe.environment, recipe.setup_timeout))
        if printed.result.outcome is not Outcome.PASS:
            raise Unavailable(printed.result.summary)
        output = printed.logs[str(printed.result.attempts[0].log)]
        lines += [line.removeprefix("Requires-Dist:") for line in output.splitlines()]
    python = passing.lock.installed_version("python", "python") or ""
    markers = {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])}
    extras = ["", *(extra.strip() for local in pip.local for extra in local.extras.strip("[]").split(","))]
    declared: dict[str, Requirement] = {}
    for line in lines:
        with suppress(ValueError):  # a bare URL
            requirement = Requirement(line)
            marker, requirement.marker = requirement.marker, None
            if not requirement.url and any(not marker or marker.evaluate(markers | {"extra": e}) for e in extras):
                declared.setdefault(canonical_name(requirement.name), requirement).specifier &= requirement.specifier
    return declared
