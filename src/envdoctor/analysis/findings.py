"""Each failure once, with the condition under which it happens."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import prod

from envdoctor.analysis.conditions import Condition
from envdoctor.analysis.cover import ConditionFinder
from envdoctor.analysis.grid import Grid, members
from envdoctor.analysis.missing_stacks import has_no_stack
from envdoctor.analysis.sentences import finding_text
from envdoctor.matrix.model import Expectation
from envdoctor.outcome import WORST_FIRST, Outcome
from envdoctor.results.model import CellResult, Finding


def compute_findings(grid: Grid, expectations: Sequence[Expectation]) -> list[Finding]:
    """The worst outcome first, then the failure with most cells."""
    failures: dict[tuple[Outcome, str | None], list[int]] = defaultdict(list)
    for index, cell in enumerate(grid.cells):
        if cell.outcome.failure:
            failures[cell.outcome, cell.signature].append(index)
    finder = ConditionFinder(grid)
    findings = [
        _finding(grid, condition, expectations)
        for indexes in sorted(failures.values(), key=len, reverse=True)
        for condition in sorted(finder.cover(indexes), key=lambda condition: -condition.cells.bit_count())
    ]
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.outcome))


def _finding(grid: Grid, condition: Condition, expectations: Sequence[Expectation]) -> Finding:
    indexes = sorted(members(condition.cells))
    cells = [grid.cells[index] for index in indexes]
    chosen = [
        (axis, sorted(condition.choices[index], key=axis.listing.__getitem__))
        for index, axis in enumerate(grid.axes)
        if index in condition.choices
    ]
    when = {axis.name: [value for value in values if value is not None] for axis, values in chosen}
    combinations = prod(len(when[axis.name]) if axis.name in when else axis.size for axis in grid.axes)
    example, expectation = _foreseen(sorted(cells, key=has_no_stack), expectations)
    return Finding(
        outcome=example.outcome,
        signature=example.signature or "",
        when=when,
        text=finding_text(example.outcome, all(cell.flaky for cell in cells), chosen),
        cells=len(cells),
        untested=combinations - len({grid.points[index] for index in indexes if None not in grid.points[index]}),
        example=example.id,
        summary=example.summary,
        signal=example.signal,
        frames=example.frames or example.python_frames,
        note=expectation.note,
        fix=expectation.fix,
        link=expectation.link,
        recognize=list(expectation.recognize),
    )


def _foreseen(cells: Sequence[CellResult], expectations: Sequence[Expectation]) -> tuple[CellResult, Expectation]:
    """The expectation that most of the cells met, with one of them. One that a cell defied explains something else."""
    met = Counter(cell.expectation for cell in cells if cell.expected)
    for index, _ in met.most_common():
        if index is not None and 0 <= index < len(expectations):
            return next(cell for cell in cells if cell.expected and cell.expectation == index), expectations[index]
    return cells[0], Expectation()
