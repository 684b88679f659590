"""Build the findings: each failure, with the condition under which it happens."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from envdoctor.analysis.conditions import Condition
from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.failures import FailureGroup
from envdoctor.analysis.grid import Grid, cell_indexes, cell_set
from envdoctor.analysis.rivals import find_untested_axes
from envdoctor.analysis.sentences import (
    describe_finding,
    describe_flaky_everywhere,
    describe_unconfirmed_rate,
    describe_unconfirmed_sample,
)
from envdoctor.evidence.comparison import has_no_stack
from envdoctor.matrix.model import Expectation
from envdoctor.outcome import WORST_FIRST
from envdoctor.results.model import CellResult, Finding, Results


def compute_findings(grid: Grid, groups: Sequence[FailureGroup], results: Results) -> tuple[list[Finding], int]:
    """Return the findings, the worst outcome first, and the set of cells whose own failure has a condition."""
    finder = ConditionFinder(grid)
    findings = []
    explained = 0
    for group in groups:
        cover = [] if group.find_unconfirmed() else finder.find_cover(group.indexes)
        left = cell_set(group.indexes)
        if results.sampled:
            cover = [condition for condition in cover if not find_untested_axes(grid, condition, left)]
        for condition in sorted(cover, key=lambda condition: -condition.cells.bit_count()):
            findings.append(_build_finding(grid, group, condition, results.expectations))
            left &= ~condition.cells
        if left:
            findings.append(_build_unconfirmed_finding(grid, group, left, results.expectations))
        explained |= cell_set([index for index in group.indexes if _is_own(grid.cells[index], group)]) & ~left
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.outcome)), explained


def _is_own(cell: CellResult, group: FailureGroup) -> bool:
    """Return whether the failure is the one that the cell reports, and not only that of a lesser attempt."""
    return (cell.outcome, cell.signature) == (group.outcome, group.signature)


def _build_unconfirmed_finding(
    grid: Grid, group: FailureGroup, cells: int, expectations: Sequence[Expectation]
) -> Finding:
    """Build the finding for cells whose failure has no confirmed condition."""
    finding = _build_finding(grid, group, Condition({}, cells), expectations)
    if group.find_unconfirmed():
        text = describe_unconfirmed_rate(group.outcome, list(group.rates.values()))
    else:
        text = describe_unconfirmed_sample(group.outcome, finding.cells, len(grid.cells))
    return replace(finding, text=text, untested=0, unconfirmed=True)


def _build_finding(
    grid: Grid, group: FailureGroup, condition: Condition, expectations: Sequence[Expectation]
) -> Finding:
    """Build the finding for the cells that match one condition."""
    indexes = sorted(cell_indexes(condition.cells))
    cells = [grid.cells[index] for index in indexes]
    clauses = []
    when = {}
    combinations = 1
    for index, axis in enumerate(grid.axes):
        if index in condition.values:
            values = sorted(condition.values[index], key=axis.listed_position.__getitem__)
            clauses.append((axis, values))
            when[axis.name] = [value for value in values if value is not None]
            combinations *= len(when[axis.name])
        else:
            combinations *= axis.size
    tested = {grid.points[index] for index in indexes if None not in grid.points[index]}
    # A cell with a stack is the better example.
    own = [cell for cell in cells if _is_own(cell, group)] or [cell for cell in grid.cells if _is_own(cell, group)]
    example, expectation = _choose_example(sorted(own, key=has_no_stack), expectations)
    untested = combinations - len(tested)
    if group.rates and not clauses:
        text = describe_flaky_everywhere(group.outcome, list(group.rates.values()), is_whole_grid=not untested)
    else:
        text = describe_finding(group.outcome, all(cell.flaky for cell in cells), clauses)
    return Finding(
        outcome=example.outcome,
        signature=example.signature or "",
        when=when,
        text=text,
        cells=len(cells),
        untested=untested,
        example=example.id,
        summary=example.summary,
        signal=example.signal,
        frames=example.frames or example.python_frames,
        note=expectation.note,
        fix=expectation.fix,
        link=expectation.link,
        recognize=list(expectation.recognize),
    )


def _choose_example(cells: Sequence[CellResult], expectations: Sequence[Expectation]) -> tuple[CellResult, Expectation]:
    """Return an example cell, and the `expect` entry that most of the cells met.

    An entry that a cell did not meet is ignored, because it describes some other failure.
    """
    expected = [cell for cell in cells if cell.expected]
    counts = Counter(cell.expectation for cell in expected)
    for index, _ in counts.most_common():
        if index is not None and 0 <= index < len(expectations):
            example = next(cell for cell in expected if cell.expectation == index)
            return example, expectations[index]
    return cells[0], Expectation()
