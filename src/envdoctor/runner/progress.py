"""How a run reports its progress."""

from envdoctor.results.model import CellResult


class ProgressListener:
    """Receives the events of a run. This base class ignores them."""

    def started(self, name: str, cells: int) -> None:
        """Handle the start of a matrix. `cells` is how many will run, or 0 if that is not known."""

    def activity(self, worker: int, subject: str | None, detail: str) -> None:
        """Handle news of what a worker builds or runs. `subject` is None when the worker is idle."""

    def finished(self, cell: CellResult) -> None:
        """Handle a cell's result."""

    def changed(self, cell: CellResult) -> None:
        """Handle a finished cell whose result has changed with more attempts."""
