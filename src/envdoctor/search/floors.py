"""Find which lower bounds a failing cell must raise to pass, and how far. Nothing here runs a cell."""

from collections.abc import Callable, Mapping, Sequence

from envdoctor.outcome import Outcome
from envdoctor.results.model import CellResult, RaisedFloor
from envdoctor.search.boundary import find_boundary
from envdoctor.search.oracle import CellRuns, Oracle
from envdoctor.state import State
from envdoctor.util.versions import parse_version

# Package → the lowest version that is allowed.
Floors = dict[str, str]
# Resolves the failing cell again with these floors, and runs it. It gives one result for the same floors.
Trial = Callable[[Floors], CellResult]


def search_floors(
    releases: Mapping[str, Sequence[str]], measure: Callable[[State, int | None], CellResult]
) -> tuple[list[RaisedFloor], int | None]:
    """Return what `find_floors` finds, and on how many runs that rests if they are too few to rule out chance."""
    runs = CellRuns(measure)
    oracle = Oracle(runs)

    def trial(floors: Floors) -> CellResult:
        oracle.measure(State.of(pip=floors))
        return runs.cells[State.of(pip=floors)]

    def search() -> tuple[list[RaisedFloor], int | None]:
        found = find_floors(releases, trial)
        passing = State.of(pip={floor.name: floor.works for floor in found})
        return found, oracle.confirm(State({}), [passing]) if found else None

    return oracle.solve(search)


def find_floors(releases: Mapping[str, Sequence[str]], trial: Trial) -> list[RaisedFloor]:
    """Return floors that pass together, and none of which passed one release lower. Return [] if there are none.

    `releases` has, for each package that may be to blame, its versions up to the one in a passing cell.
    """
    floors = {name: versions[-1] for name, versions in releases.items()}
    if not floors or not _passes(trial(floors)):
        return []
    tried = []
    while floors not in tried:
        tried.append(floors)
        for name in list(floors):
            if _passes(trial(_without(floors, name))):
                floors = _without(floors, name)
        found = []
        for name in list(floors):
            floor = _lower_floor(name, releases[name], floors, trial)
            floors = _without(floors, name) | ({name: floor.works} if floor else {})
            found += [floor] if floor else []
        floors = _blame_dependencies(floors, releases, trial)
    is_measured = floors == {floor.name: floor.works for floor in found} and _passes(trial(floors))
    return found if is_measured else []


def _passes(cell: CellResult) -> bool:
    return cell.outcome is Outcome.PASS


def _without(floors: Floors, name: str) -> Floors:
    return {other: version for other, version in floors.items() if other != name}


def _lower_floor(name: str, releases: Sequence[str], floors: Floors, trial: Trial) -> RaisedFloor | None:
    """Bisect one package's floor, with the others as they are. Return None if it needs none."""
    lowest = trial(_without(floors, name))
    if _passes(lowest):
        return None
    start, end = parse_version(lowest.lock.pip.get(name, "0")), parse_version(floors[name])
    versions = [*(version for version in releases if start < parse_version(version) < end), floors[name]]

    def run_at(index: int) -> CellResult:
        return lowest if index < 0 else trial(floors | {name: versions[index]})

    low, high = find_boundary(-1, len(versions) - 1, lambda index: not _passes(run_at(index)))
    # The resolver passes over a release that does not fit, so the lock says what was really tested.
    works = run_at(high).lock.pip.get(name, versions[high])
    return RaisedFloor(name, works, run_at(low).lock.pip.get(name))


def _blame_dependencies(floors: Floors, releases: Mapping[str, Sequence[str]], trial: Trial) -> Floors:
    """Replace a floor that helps only by pulling other packages up with floors for those packages."""
    passing = trial(floors).lock.pip
    for name in floors:
        others = _without(floors, name)
        failing = trial(others).lock.pip
        pulled = {}
        for other in releases.keys() & passing.keys() & failing.keys() - {name}:
            if parse_version(failing[other]) < parse_version(passing[other]):
                pulled[other] = passing[other]
        result = trial(others | pulled)
        if _passes(result) and result.lock.pip.get(name) != passing.get(name):
            return others | pulled
    return floors
