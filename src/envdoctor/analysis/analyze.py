"""Add findings and fixes to results."""

from msgspec.structs import replace

from envdoctor.analysis.failures import group_failures
from envdoctor.analysis.findings import compute_findings
from envdoctor.analysis.fixes import ReadLog, compute_fixes
from envdoctor.analysis.grid import Grid
from envdoctor.analysis.missing_stacks import infer_signatures
from envdoctor.analysis.sentences import add_floor_notes
from envdoctor.analysis.variations import compute_variations
from envdoctor.outcome import Outcome
from envdoctor.results.model import Results


def analyze(results: Results, read_log: ReadLog | None = None) -> Results:
    """Return the results with their findings, variations, fixes and doubtful passes computed again."""
    grid = build_grid(results)
    groups = [part for group in group_failures(grid) for part in group.split_off_steady()]
    findings, explained = compute_findings(grid, groups, results, read_log)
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


def build_grid(results: Results) -> Grid:
    """Return the grid of the results, in which the crashes that are one bug have one signature."""
    grid = Grid(results)
    inferred = infer_signatures(grid)
    if not inferred:
        return grid
    cells = [replace(cell, signature=inferred.get(cell.id, cell.signature)) for cell in results.cells]
    return Grid(replace(results, cells=cells))
