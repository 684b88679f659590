"""How a run reports its progress."""

from envdoctor.results.model import CellResult


class ProgressListener:
    """Is told how a run goes. This one ignores it."""

    def started(self, name: str, cells: int) -> None: ...

    def activity(self, worker: int, subject: str | None, detail: str) -> None: ...

    def finished(self, cell: CellResult) -> None: ...
