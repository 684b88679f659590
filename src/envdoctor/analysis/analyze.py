"""Add the findings to results: each failure, with the condition under which it happens, and its fixes."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envdoctor.analysis.conditions import Condition, ConditionFinder
from envdoctor.analysis.failures import FailureGroup, build_grid, group_failures
from envdoctor.analysis.fixes import SuiteIndex, compute_fixes
from envdoctor.analysis.grid import Grid, Value, cell_indexes, cell_set, find_grid_axes, split_cells
from envdoctor.analysis.sentences import (
    add_floor_notes,
    describe_finding,
    describe_flaky_everywhere,
    describe_unconfirmed,
)
from envdoctor.analysis.variations import compute_variations
from envdoctor.evidence.comparison import has_no_stack
from envdoctor.evidence.expect import names_test
from envdoctor.matrix.model import Expectation
from envdoctor.matrix.selectors import matches
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import CellResult, Finding, Results
from envdoctor.search.chance import describe_few_runs


def analyze(results: Results, folder: Path | None = None) -> Results:
    """Return the results with their findings, variations, fixes and doubtful passes computed again.

    `folder` holds their logs, which say which tests passed.
    """
    grid = build_grid(results)
    groups = [part for group in group_failures(grid) for part in group.split_off_steady()]
    findings, explained = _FindingBuilder(grid, results, folder).build_all(groups)
    fixes = compute_fixes(grid, explained)
    if results.sampled:
        # The nearest pass in a sample also differs on axes that were never tested.
        tested = {axis for finding in findings for axis in finding.when}
        fixes = {name: [fix for fix in found if fix.change.keys() <= tested] for name, found in fixes.items()}
        findings = [
            replace(each, fixes=[fix for fix in each.fixes if fix.change.keys() <= tested]) for each in findings
        ]
    unconfirmed = {grid.cells[index].id for group in groups for index in group.find_unconfirmed()}
    unchecked = {grid.cells[index].id for group in groups if group.missing_checks for index in group.indexes}
    in_grid = {cell.id: cell for cell in grid.cells}
    cells = []
    for stored in results.cells:
        cell = in_grid[stored.id] if stored.evidence else stored
        is_unconfirmed = cell.outcome is Outcome.PASS and cell.id in unconfirmed
        cell = replace(cell, unconfirmed=is_unconfirmed, may_be_flaky=cell.id in unchecked)
        cells.append(replace(cell, fixes=fixes.get(cell.id, [])))
    findings = add_floor_notes(findings, cells)
    return replace(results, cells=cells, findings=findings, variations=compute_variations(results))


class _FindingBuilder:
    """Builds the findings of one grid."""

    def __init__(self, grid: Grid, results: Results, folder: Path | None) -> None:
        self._grid = grid
        self._results = results
        self._axes = find_grid_axes(results)
        _, included = split_cells(results)
        self._included = {cell.id for cell in included}
        self._included_untested = [cell for cell in included if not cell.evidence]
        self._suites = SuiteIndex(grid, folder)
        self._keys = [set(cell.failure_keys) for cell in grid.cells]

    def build_all(self, groups: Sequence[FailureGroup]) -> tuple[list[Finding], int]:
        """Return the findings, the worst outcome first, and the set of cells whose own failure has a condition."""
        finder = ConditionFinder(self._grid)
        findings = []
        explained = 0
        for group in groups:
            doubtful_rates = list(group.rates.values()) if group.find_unconfirmed() else []
            cover = [] if doubtful_rates else finder.find_cover(group.indexes)
            left = cell_set(group.indexes)
            if self._results.sampled:
                cover = [condition for condition in cover if not condition.find_untested_axes(self._grid, left)]
            for condition in sorted(cover, key=lambda condition: -condition.cells.bit_count()):
                findings.append(self._build(group, condition))
                left &= ~condition.cells
            if left:
                text = describe_unconfirmed(group.outcome, doubtful_rates, left.bit_count(), len(self._grid.cells))
                finding = self._build(group, Condition({}, left))
                findings.append(replace(finding, text=text, untested=0, unconfirmed=True, fixes=[]))
            explained |= cell_set(self._keep_own(group.indexes, group)) & ~left
        return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.outcome)), explained

    def _keep_own(self, indexes: Sequence[int], group: FailureGroup) -> list[int]:
        """Return the cells that report the failure themselves, and not only in a lesser attempt."""
        return [index for index in indexes if (group.outcome, group.signature) in self._keys[index]]

    def _build(self, group: FailureGroup, condition: Condition) -> Finding:
        """Build the finding for the cells that match one condition."""
        grid = self._grid
        indexes = sorted(cell_indexes(condition.cells))
        clauses = condition.list_clauses(grid)
        untested = self._count_untested({axis.name: set(values) for axis, values in clauses}, indexes)
        if group.rates and not clauses:
            text = describe_flaky_everywhere(group.outcome, list(group.rates.values()), is_whole_grid=not untested)
        else:
            is_flaky = bool(group.rates) and all(group.rates[index].flaky for index in indexes)
            is_flaky |= all(grid.cells[index].flaky and not grid.cells[index].tests for index in indexes)
            text = describe_finding(group.outcome, is_flaky, clauses)
            if clauses and group.missing_checks:
                text += f"; this {describe_few_runs(sum(len(grid.cells[index].attempts) for index in indexes))}"
        own = self._keep_own(indexes, group) or self._keep_own(range(len(grid.cells)), group)
        # A cell with a stack is the better example.
        cells = sorted((grid.cells[index] for index in own), key=has_no_stack)
        example, expectation = _choose_example(cells, self._results)
        finding = Finding(
            outcome=group.outcome,
            signature=group.signature,
            when=condition.name_values(grid),
            text=text,
            cells=len(indexes),
            untested=untested,
            example=example.id,
            summary=example.summary,
            signal=example.signal,
            frames=example.frames or example.python_frames,
            tests=self._suites.list_tests(own, group.outcome, group.signature),
        )
        if finding.tests and group.outcome is Outcome.FAIL:
            finding, expectation = self._describe_by_tests(finding, example, expectation)
            fixes = self._suites.find_fixes(indexes, group.signature)
            finding = replace(finding, fixes=fixes, not_run=self._suites.count_not_run(set(finding.tests)))
        advice = {"note": expectation.note, "fix": expectation.fix, "link": expectation.link}
        return replace(finding, recognize=list(expectation.recognize), **advice)

    def _count_untested(self, allowed: dict[str, set[Value]], tested: Sequence[int]) -> int:
        """Count the cells that meet a condition and have no result. An included value is not combined with others."""
        axes: dict[str, Sequence[Value]] = {axis: [None] for axis in allowed}
        axes.update(self._axes)
        size = math.prod(len(allowed.get(axis, set(values)).intersection(values)) for axis, values in axes.items())
        in_grid = size - sum(self._grid.cells[index].id not in self._included for index in tested)
        return max(in_grid, 0) + sum(matches(allowed, cell.values) for cell in self._included_untested)

    def _describe_by_tests(
        self, finding: Finding, example: CellResult, expectation: Expectation
    ) -> tuple[Finding, Expectation]:
        """Return the finding with its test's own summary, and the `expect` entry that is about that test."""
        for test in example.tests.failures if example.tests else ():
            if (test.outcome, test.signature) != (finding.outcome, finding.signature):
                continue
            if expectation.tests or example.outcome is not Outcome.FAIL:
                expectation = Expectation()
            entry = self._results.get_expectation(test.expectation)
            if entry and any(names_test(name, test.name) for name in entry.tests):
                expectation = entry
            frames = finding.frames if example.signature == test.signature else []
            return replace(finding, summary=test.summary, signal=None, frames=frames), expectation
        return finding, expectation


def _choose_example(cells: Sequence[CellResult], results: Results) -> tuple[CellResult, Expectation]:
    """Return an example cell, and the `expect` entry that most of the cells met.

    An entry that a cell did not meet is ignored, because it describes some other failure.
    """
    expected = [cell for cell in cells if cell.expected]
    for index, _ in Counter(cell.expectation for cell in expected).most_common():
        if expectation := results.get_expectation(index):
            return next(cell for cell in expected if cell.expectation == index), expectation
    return cells[0], Expectation()
