"""Sort, compare and join the results of cells."""

from collections.abc import Iterable

from msgspec.structs import replace

from envdoctor.evidence.samples import combine_measurements
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.failures import SuiteResult
from envdoctor.results.model import CellResult, Lock, PackageChanges


def sort_cells(cells: Iterable[CellResult], axes: dict[str, list[str]]) -> list[CellResult]:
    """Sort cells in the order of the axes and their values. Unknown values come last."""
    positions = {axis: {value: index for index, value in enumerate(values)} for axis, values in axes.items()}

    def sort_key(cell: CellResult) -> tuple[list[int], str]:
        indexes = [by_value.get(cell.values.get(axis, ""), len(by_value)) for axis, by_value in positions.items()]
        return indexes, cell.id

    return sorted(cells, key=sort_key)


def diff_locks(before: Lock, after: Lock) -> PackageChanges:
    """Return the old and the new version of each package that differs, by name.

    If packages of two kinds have one name and both differ, the later one is listed as `kind:name`.
    """
    changes: PackageChanges = {}
    new_by_kind = after.versions_by_kind()
    for kind, old in before.versions_by_kind().items():
        new = new_by_kind[kind]
        if old == new:
            continue
        for name in sorted({name for name, _ in old.items() ^ new.items()}):
            key = f"{kind}:{name}" if name in changes else name
            changes[key] = (old.get(name), new.get(name))
    return changes


def choose_tests(suites: Iterable[SuiteResult | None]) -> SuiteResult | None:
    """Return the tests that stand for several attempts: those with the most failures."""
    return max(filter(None, suites), key=lambda tests: tests.failed, default=None)


def add_attempts(old: CellResult, new: CellResult) -> CellResult:
    """Return one result for two measurements of a cell, which each passed or failed. The worse one describes it."""
    worst = min(old, new, key=lambda cell: (*WORST_FIRST, Outcome.PASS).index(cell.outcome))
    return replace(
        worst,
        attempts=old.attempts + new.attempts,
        tests=choose_tests(cell.tests for cell in (old, new) if cell.outcome is worst.outcome),
        measurements=combine_measurements(old.attempts + new.attempts),
        flaky=old.flaky or new.flaky or old.outcome is not new.outcome,
        caveats=list(dict.fromkeys(old.caveats + new.caveats)),
        follow_up=old.follow_up,
        read_files=old.read_files and (new.read_files or {}) | old.read_files,
    )
