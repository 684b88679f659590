"""Add findings and fixes to results."""

from msgspec import structs

from envdoctor.analysis.findings import compute_findings
from envdoctor.analysis.fixes import compute_fixes
from envdoctor.analysis.grid import Grid
from envdoctor.analysis.missing_stacks import infer_signatures
from envdoctor.results.model import Results


def analyze(results: Results) -> Results:
    """Return the results with their findings, and each failing cell's fixes, computed again."""
    grid = Grid(results)
    inferred = infer_signatures(grid)
    if inferred:
        cells = [structs.replace(cell, signature=inferred.get(cell.id, cell.signature)) for cell in results.cells]
        results = structs.replace(results, cells=cells)
        grid = Grid(results)
    fixes = compute_fixes(grid)
    cells = [structs.replace(cell, fixes=fixes.get(cell.id, [])) for cell in results.cells]
    return structs.replace(results, cells=cells, findings=compute_findings(grid, results.expectations))
