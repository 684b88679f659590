"""Describe the cells' tests: their counts, and a table of test against cell."""

from itertools import groupby
from operator import itemgetter
from pathlib import Path

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.wording import shorten_apart, take_turns
from envdoctor.results.document import read_log_text
from envdoctor.results.failures import FAILED, PASSED, SKIPPED, SuiteResult, parse_listing
from envdoctor.results.model import CellResult, Results
from envdoctor.util.grouping import group_by

# One character for each state in a row of the table.
_SYMBOLS = {PASSED: "✓", FAILED: "✕", SKIPPED: "–"}
_NOT_RUN, _NOT_KNOWN = "·", "?"
_LEGEND = {"✓": "passed", "✕": "failed", "–": "skipped", _NOT_RUN: "not run", _NOT_KNOWN: "not known by name"}
_MAX_COLUMNS = 200
_MAX_ROWS = 100
_MAX_ALIKE = 3
_MAX_HEADING_LENGTH = 12

# A test's name, and its state in each column.
_Row = tuple[str, str]


class SuiteTable(Struct, frozen=True):
    """The state of each test in each of `cells`, as one character. `first_rows` are those that the page holds."""

    cells: list[CellResult]
    # For each axis that varies: a label for each run of columns, with its cells.
    headings: dict[str, list[tuple[str, list[CellResult]]]]
    rows: list[_Row]
    first_rows: list[_Row]
    failing: int
    legend: dict[str, str]
    cells_left_out: int
    # The distinct failures that have no finding, because there are too many.
    without_finding: int


def strip_parameters(test: str) -> str:
    """Return the name that all cases of a test share."""
    return test.partition("[")[0]


def describe_counts(tests: SuiteResult) -> str:
    """Return text such as "2 failed, 3 passed"."""
    counts = ((tests.failed, FAILED), (tests.passed, PASSED), (tests.skipped, SKIPPED))
    parts = [f"{number:,} {state}" for number, state in counts if number]
    return ", ".join(parts if tests.complete else [*parts, "ended early"])


def read_states(folder: Path, tests: SuiteResult) -> dict[str, str]:
    """Return the state of each test that is known by name."""
    return parse_listing(read_log_text(folder, tests.log)) | {test.name: FAILED for test in tests.failures}


def build_suite_table(results: Results, folder: Path) -> SuiteTable | None:
    """Return the table, or None if no cell has tests."""
    measured = [cell for cell in results.cells if cell.outcome.measured and not cell.outdated]
    if not any(cell.tests for cell in measured):
        return None
    kept = {cell.id for cell in take_turns(measured, lambda cell: (cell.outcome, *cell.failure_keys))[:_MAX_COLUMNS]}
    cells = [cell for cell in measured if cell.id in kept]
    columns = [_read_column(folder, cell) for cell in cells]
    names = dict.fromkeys(name for symbols, _ in columns for name in symbols)
    rows = [(name, "".join([symbols.get(name, other) for symbols, other in columns])) for name in names]
    rows.sort(key=_rank_row)
    used = set("".join({states for _, states in rows}))
    failures = {key for cell in measured if cell.tests for key in cell.failure_keys if key[0] is Outcome.FAIL}
    return SuiteTable(
        cells=cells,
        headings=_build_headings(cells),
        rows=rows,
        first_rows=_choose_rows(rows),
        failing=sum(_SYMBOLS[FAILED] in states for _, states in rows),
        legend={symbol: meaning for symbol, meaning in _LEGEND.items() if symbol in used},
        cells_left_out=len(measured) - len(cells),
        without_finding=len(failures - {(finding.outcome, finding.signature) for finding in results.findings}),
    )


def _read_column(folder: Path, cell: CellResult) -> tuple[dict[str, str], str]:
    """Return the symbol of each test that is known by name, and the symbol for all others."""
    if not cell.tests:
        return {}, _NOT_KNOWN if cell.outcome is Outcome.PASS else _NOT_RUN
    symbols = {name: _SYMBOLS[state] for name, state in read_states(folder, cell.tests).items()}
    is_listed = len(symbols) >= cell.tests.passed + cell.tests.failed + cell.tests.skipped
    return symbols, _NOT_RUN if is_listed else _NOT_KNOWN


def _rank_row(row: _Row) -> tuple[bool, bool, bool]:
    """Put failed tests first, and among equals those that differ between cells."""
    states = set(row[1])
    return _SYMBOLS[FAILED] not in states, len(states - {_NOT_RUN}) == 1, len(states) == 1


def _choose_rows(rows: list[_Row]) -> list[_Row]:
    """Return the first rows. Many cases of a test that are alike make one row, and no test crowds out another."""
    merged = []
    for alike in group_by(rows, lambda row: (strip_parameters(row[0]), row[1])).values():
        name, states = alike[0]
        merged += [(f"{name} and {len(alike) - 1:,} more like it", states)] if alike[_MAX_ALIKE:] else alike
    merged = take_turns(merged, lambda row: strip_parameters(row[0]))
    return sorted(merged, key=lambda row: _rank_row(row)[0])[:_MAX_ROWS]


def _build_headings(cells: list[CellResult]) -> dict[str, list[tuple[str, list[CellResult]]]]:
    """Return a row of headings for each axis that varies. Each row divides the headings above it."""
    headings: dict[str, list[tuple[str, list[CellResult]]]] = {}
    for axis in dict.fromkeys(axis for cell in cells for axis in cell.values):
        labels = shorten_apart((cell.values.get(axis, "–") for cell in cells), _MAX_HEADING_LENGTH)
        if len(labels) > 1:
            keys = [[cell.values.get(name, "–") for name in (*headings, axis)] for cell in cells]
            spans = groupby(zip(keys, cells, strict=True), itemgetter(0))
            headings[axis] = [(labels[key[-1]], [cell for _, cell in span]) for key, span in spans]
    return headings or {"": [("result", cells)]}
