"""Describe the cells' tests: their counts, and a table of test against cell."""

from pathlib import Path

from msgspec import Struct

from envdoctor.outcome import Outcome
from envdoctor.report.views.logs import read_log
from envdoctor.results.model import CellResult, Results
from envdoctor.results.suites import FAILED, PASSED, SKIPPED, SuiteResult, parse_listing

# One character for each state in a row of the table.
_SYMBOLS = {PASSED: "✓", FAILED: "✕", SKIPPED: "–"}
_ABSENT, _NOT_NAMED = "·", "?"
LEGEND = {
    "✓": "passed",
    "✕": "failed",
    "–": "skipped",
    _ABSENT: "not run",
    _NOT_NAMED: "not known: only the failed tests were named",
}
_MAX_COLUMNS = 200
_MAX_ROWS = 100


class SuiteTable(Struct, frozen=True):
    """The state of each test in each of `cells`, as one character. Failed tests come first."""

    cells: list[CellResult]
    rows: list[tuple[str, str]]
    cells_left_out: int
    # The distinct failures that have no finding, because there are too many.
    without_finding: int

    @property
    def first_rows(self) -> list[tuple[str, str]]:
        """Return the rows that the page itself holds."""
        return self.rows[:_MAX_ROWS]

    @property
    def failing(self) -> int:
        """Return how many tests fail in some cell."""
        return sum(_SYMBOLS[FAILED] in states for _, states in self.rows)

    @property
    def legend(self) -> dict[str, str]:
        """Return the meaning of each character that is used."""
        used = set("".join({states for _, states in self.rows}))
        return {symbol: meaning for symbol, meaning in LEGEND.items() if symbol in used}


def describe_counts(tests: SuiteResult) -> str:
    """Return text such as "2 failed, 3 passed"."""
    counts = ((tests.failed, FAILED), (tests.passed, PASSED), (tests.skipped, SKIPPED))
    parts = [f"{number:,} {state}" for number, state in counts if number]
    return ", ".join(parts if tests.complete else [*parts, "ended early"])


def read_states(folder: Path, tests: SuiteResult) -> dict[str, str]:
    """Return the state of each test that is known by name."""
    listing = read_log(folder, tests.log) if tests.log else None
    states = parse_listing((listing or b"").decode(errors="replace"))
    return states | {test.name: FAILED for test in tests.failures}


def build_suite_table(results: Results, folder: Path) -> SuiteTable | None:
    """Return the table, or None if no cell has tests."""
    suites = [(cell, cell.tests) for cell in results.cells if cell.tests and not cell.outdated]
    if not suites:
        return None
    # If there are too many cells, those with failures are kept.
    kept = {cell.id for cell, _ in sorted(suites, key=lambda pair: not pair[1].failed)[:_MAX_COLUMNS]}
    columns = []
    for cell, tests in suites:
        if cell.id in kept:
            states = read_states(folder, tests)
            is_listed = len(states) >= tests.passed + tests.failed + tests.skipped
            columns.append(
                ({name: _SYMBOLS[state] for name, state in states.items()}, _ABSENT if is_listed else _NOT_NAMED)
            )
    names = dict.fromkeys(name for symbols, _ in columns for name in symbols)
    rows = [(name, "".join([symbols.get(name, other) for symbols, other in columns])) for name in names]
    rows.sort(key=lambda row: (_SYMBOLS[FAILED] not in row[1], len(set(row[1])) == 1))
    failures = {key for cell, _ in suites for key in cell.failure_keys if key[0] is Outcome.FAIL}
    failures -= {(finding.outcome, finding.signature) for finding in results.findings}
    return SuiteTable([cell for cell, _ in suites if cell.id in kept], rows, len(suites) - len(kept), len(failures))
