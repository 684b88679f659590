"""Read the logs of results that the first release stored, so that they compare with today's."""

from pathlib import Path

from msgspec.structs import replace

from envdoctor.evidence.comparison import is_from_first_release, update_signature
from envdoctor.results.model import Results
from envdoctor.results.store import Store
from envdoctor.runner.cell_results import read_worst_output


def update_signatures(results: Results, path: Path) -> Results:
    """Return the results with today's signatures. `path` is their site, their folder, or a file in that folder."""
    if not any(map(is_from_first_release, results.cells)):
        return results
    folders = (path, path / results.name, path.parent, path.parent.parent)
    store = Store(next((folder for folder in folders if (folder / "logs").is_dir()), path))
    cells = []
    for cell in results.cells:
        cells.append(update_signature(cell, read_worst_output(cell, store)) if is_from_first_release(cell) else cell)
    return replace(results, cells=cells)
