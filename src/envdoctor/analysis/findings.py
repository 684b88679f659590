"""Build the findings: each failure, with the condition under which it happens."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from envdoctor.analysis.conditions import Condition
from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.grid import Grid, cell_indexes
from envdoctor.analysis.missing_stacks import has_no_stack
from envdoctor.analysis.sentences import describe_finding
from envdoctor.matrix.model import Expectation
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import CellResult, Finding


def compute_findings(grid: Grid, expectations: Sequence[Expectation]) -> list[Finding]:
    """Return the findings: the worst outcome first, then the failure with the most cells."""
    failures: dict[tuple[Outcome, str | None], list[int]] = defaultdict(list)
    for index, cell in enumerate(grid.cells):
        if cell.outcome.failure:
            failures[cell.outcome, cell.signature].append(index)
    finder = ConditionFinder(grid)
    findings = []
    for indexes in sorted(failures.values(), key=len, reverse=True):
        cover = finder.find_cover(indexes)
        for condition in sorted(cover, key=lambda condition: -condition.cells.bit_count()):
            findings.append(_build_finding(grid, condition, expectations))
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.outcome))


def _build_finding(grid: Grid, condition: Condition, expectations: Sequence[Expectation]) -> Finding:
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
    example, expectation = _choose_example(sorted(cells, key=has_no_stack), expectations)
    return Finding(
        outcome=example.outcome,
        signature=example.signature or "",
        when=when,
        text=describe_finding(example.outcome, all(cell.flaky for cell in cells), clauses),
        cells=len(cells),
        untested=combinations - len(tested),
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
