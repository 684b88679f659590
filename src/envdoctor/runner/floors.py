"""For a cell that fails only under a low `resolution`, run the trials that find the lowest releases that work."""

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.requirements import Requirement

from envdoctor.analysis.sentences import describe_floors
from envdoctor.engines.common import Resolvers
from envdoctor.errors import SetupError, Unavailable
from envdoctor.matrix.model import Cell, Discovery
from envdoctor.matrix.recipe import HIGHEST, Recipe
from envdoctor.outcome import Outcome
from envdoctor.packages.discovery import list_versions
from envdoctor.packages.ecosystem import ReleaseSources
from envdoctor.packages.pip.installer import list_tools, read_environment_indexes
from envdoctor.results.model import CellResult, RaisedFloor, Results
from envdoctor.runner.cells.measure import Task
from envdoctor.runner.cells.pool import Executor
from envdoctor.search.chance import describe_few_runs
from envdoctor.search.floors import search_floors
from envdoctor.search.oracle import TooFlaky
from envdoctor.state import State
from envdoctor.util.fs import atomic_write, content_hash, read_json
from envdoctor.util.package_syntax import canonical_name

log = logging.getLogger(__name__)

# All searches of a run share this time.
_MAX_SECONDS = 1800
_UNFINISHED = "The search for the lowest releases that work was not finished"
_BEFORE_FLOORS = " — "


def add_floors(results: Results, wanted: list[Cell], trials: "Trials", resolvers: Resolvers) -> Results:
    """Return the results with `floors` on one of the `wanted` cells of each failure, where a search finds some."""
    cells = {cell.id: cell for cell in results.cells}
    measured = {cell.id: cell for cell in results.cells if not cell.lapse}
    known = {content_hash(cell.recipe): measured[cell.id] for cell in wanted if cell.id in measured}
    explained = {_name_failure(result) for result in known.values() if result.floors}
    for cell in wanted:
        result = known.get(content_hash(cell.recipe))
        if not result or cell.recipe.environment.resolution == HIGHEST or result.flaky:
            continue
        is_broken = result.outcome.failure or result.outcome is Outcome.UNINSTALLABLE
        if not is_broken or _name_failure(result) in explained:
            continue
        caveats = [caveat for caveat in result.caveats if not caveat.startswith(_UNFINISHED)]
        try:
            floors, few_runs = _search(cell, known, trials, resolvers)
        except (SetupError, TooFlaky) as error:
            floors, few_runs = [], None
            caveats.append(f"{_UNFINISHED}: {error}.")
            log.warning("%s", caveats[-1])
        if floors:
            explained.add(_name_failure(result))
            caveats += [f"The search for its floors {describe_few_runs(few_runs)}."] if few_runs else []
        result = replace(result, floors=floors, caveats=caveats)
        if floors and result.outcome is Outcome.UNINSTALLABLE:  # it has no finding to say so
            result = replace(result, summary=f"{result.summary}{_BEFORE_FLOORS}{' '.join(describe_floors(result))}")
        cells[result.id] = result
    return replace(results, cells=list(cells.values()))


def _name_failure(result: CellResult) -> tuple[Outcome, str]:
    return result.outcome, result.signature or result.summary.partition(_BEFORE_FLOORS)[0]


class Trials:
    """Measures recipes that are no cells of the matrix, and records them so that `--resume` need not repeat them."""

    def __init__(self, executor: Executor, stop: threading.Event, journal: Path) -> None:
        self._executor = executor
        self._stop = stop
        self._journal = journal
        self._deadline = time.monotonic() + _MAX_SECONDS
        self._asked: Counter[str] = Counter()

    def measure(self, name: str, recipe: Recipe, repeat: int | None) -> CellResult:
        """Return a new result of the recipe. Raise Unavailable if there is none."""
        key = content_hash(recipe, repeat)
        self._asked[key] += 1
        record = self._journal / f"{key}-{self._asked[key]}.json"
        if recorded := read_json(record, CellResult):
            return recorded
        task = Task(Cell(name, {}, recipe, content_hash(recipe.environment)), [], repeat)
        for measured in self._executor.measure([task], self._stop):
            if time.monotonic() > self._deadline:
                break
            if measured and not measured.result.outcome.measured:
                raise Unavailable(measured.result.summary)
            if measured:
                atomic_write(record, msgspec.json.encode(measured.result))
                log.info("Looking for the lowest releases that work: %s  %s", name, measured.result.outcome)
                return measured.result
        raise Unavailable("it was interrupted" if self._stop.is_set() else "its time was used up")


def _search(
    cell: Cell, known: dict[str, CellResult], trials: Trials, resolvers: Resolvers
) -> tuple[list[RaisedFloor], int | None]:
    """Return what `search_floors` does, or no floors if the cell does not pass with the newest releases either.

    `known` has the results of the matrix's cells, by their recipes.
    """
    failing = known[content_hash(cell.recipe)]
    spec = cell.recipe.environment
    newest = replace(cell.recipe, environment=replace(spec, resolution=HIGHEST))
    passing = known.get(content_hash(newest)) or trials.measure("the newest releases", newest, None)
    if passing.outcome is not Outcome.PASS:
        return [], None
    declared = _read_declared(newest, passing)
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

    def measure_floors(floors: State, repeat: int | None) -> CellResult:
        if not (floors or repeat):
            return failing
        bounds = [f"{name}>={version}" for name, version in sorted(floors.select("pip").items())]
        pip = replace(spec.pip, constraints=(*spec.pip.constraints, *bounds))
        return trials.measure(" ".join(bounds), replace(cell.recipe, environment=replace(spec, pip=pip)), repeat)

    found, few_runs = search_floors(releases, measure_floors)
    return [replace(floor, declared=str(declared.get(floor.name, "")) or None) for floor in found], few_runs


def _read_declared(recipe: Recipe, passing: CellResult) -> dict[str, Requirement]:
    """Return the requirements of the recipe and of its local projects that apply in this cell, by package."""
    pip = recipe.environment.pip
    lines = [*pip.named, *passing.lock.local_requires]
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
