"""Read the files under runs/ one at a time, with only the fields that the history needs."""

import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from envdoctor.matrix.model import Values
from envdoctor.outcome import Outcome
from envdoctor.results.document import find_run_files
from envdoctor.results.model import FORMAT, AxisInfo, Change, Timestamp

log = logging.getLogger(__name__)

HISTORY_FILE = "history.json"


class StoredCell(Struct, frozen=True, gc=False):
    """The fields of a CellResult that the history needs."""

    id: str
    values: Values
    measured: Timestamp
    outcome: Outcome
    expected: bool = True
    signal: str | None = None
    signature: str | None = None
    flaky: bool = False
    outdated: bool = False


class StoredRun(Struct, frozen=True):
    """The fields of Results that the history needs."""

    format: int
    started: Timestamp
    axes: dict[str, list[str]]
    cells: list[StoredCell]
    finished: Timestamp | None = None
    axis_info: dict[str, AxisInfo] = {}
    excluded: list[dict[str, list[str]]] = []
    changes: list[Change] = []
    continues: str | None = None


class GoodBuild(Struct, frozen=True):
    """A discovered version with no unexpected failure, except with the builds of other axes in `apart_from`."""

    axis: str
    group: str
    value: str
    measured: Timestamp
    apart_from: list[str] = []


class RunSummary(Struct, frozen=True):
    """The fields of history.json that the site needs. They cover all runs up to `last_run`, even deleted ones."""

    last_run: str = ""
    good_builds: list[GoodBuild] = []


def read_stored_runs(folder: Path) -> Iterator[tuple[str, StoredRun]]:
    """Yield each run's name and content, oldest first. A run that cannot be read is skipped with a warning."""
    for path in find_run_files(folder):
        try:
            run = msgspec.json.decode(path.read_bytes(), type=StoredRun)
            if run.format > FORMAT:
                raise ValueError(f"it has format {run.format}, and this envdoctor reads up to {FORMAT}")
        except (OSError, ValueError, RecursionError) as error:
            log.warning("%s is left out of the history: %s", path, error)
        else:
            yield path.stem, run
