"""Load the stored results, and finish a run that was killed."""

from envdoctor.results.document import encode
from envdoctor.results.model import Results
from envdoctor.results.store import Store, read_last_run
from envdoctor.runner.analyze import analyze_run


def recover_results(store: Store) -> Results | None:
    """Return the stored results. If their run was killed, first analyze it and add it to the history."""
    stored = store.read()
    if stored is None or stored.finished:
        return stored
    last_run = read_last_run(store.folder)
    if last_run is None or _get_measurements(last_run) != _get_measurements(stored):
        results = analyze_run(stored, last_run, store.folder)
        store.finish(results)
        return results
    if (last_run.started, last_run.pending) == (stored.started, stored.pending):
        # The run was killed after it wrote its history file, and before it wrote results.json.
        store.write_latest(encode(last_run))
        return last_run
    # The run was killed before its first cell finished. --resume needs its list of pending cells.
    return stored


def _get_measurements(results: Results) -> dict[str, object]:
    return {cell.id: (cell.measured, cell.attempts, cell.lapse) for cell in results.cells}
