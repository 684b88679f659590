from msgspec import structs

from envdoctor.analysis.findings import findings_in
from envdoctor.analysis.fixes import fixes_in
from envdoctor.analysis.grid import Grid
from envdoctor.analysis.lost_stacks import adopted_signatures
from envdoctor.matrix.collector import collector_paused
from envdoctor.results.model import Results


@collector_paused()
def explain(results: Results) -> Results:
    """The results with their findings, and each failing cell's fixes, worked out afresh."""
    grid = Grid(results)
    if adopted := adopted_signatures(grid):
        cells = [structs.replace(cell, signature=adopted.get(cell.id, cell.signature)) for cell in results.cells]
        results = structs.replace(results, cells=cells)
        grid = Grid(results)
    fixes = fixes_in(grid)
    cells = [structs.replace(cell, fixes=fixes.get(cell.id, [])) for cell in results.cells]
    return structs.replace(results, cells=cells, findings=findings_in(grid, results.expectations))
