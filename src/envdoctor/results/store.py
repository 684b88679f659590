"""Read and write one matrix's report folder. Only one run at a time may write to it."""

import errno
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.results.document import (
    RESULTS_FILE,
    DamagedResultsError,
    decode,
    encode,
    find_matrix_folders,
    find_run_files,
    read_log,
)
from envdoctor.results.model import CellResult, Results
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, content_hash, file_lock, is_named_by_hash, read_json, remove
from envdoctor.util.own_files import SITE_FILES, SITE_MARKER, is_replaceable

log = logging.getLogger(__name__)

# results.json is rewritten as cells finish, but never for more than this fraction of the time.
_MAX_WRITE_TIME_FRACTION = 0.03
_LOCK_FILE = ".lock"
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)
_SECONDS_TO_WAIT_FOR_ROOM = 10
_NAMED_FILE = re.compile(r'"((?:logs|artifacts)/[\w-]+\.[a-z]+)"', re.ASCII)


@contextmanager
def open_store(site: Path, name: str) -> Iterator["Store"]:
    """Create and lock a matrix's folder, remove partly written files, and yield its Store."""
    folder = site / name
    try:
        _check_is_free(site, folder)
        folder.mkdir(parents=True, exist_ok=True)
        (site / SITE_MARKER).touch()
        (folder / _LOCK_FILE).touch()
    except OSError as error:
        raise EnvdoctorError(f"Cannot write to {folder}: {error.strerror}. Choose another folder with --out.") from None
    busy = EnvdoctorError(f"Another run is writing {folder}. Wait for it, or choose another --out.")
    with file_lock(folder / _LOCK_FILE, busy=busy):
        for subfolder in (folder, folder / "runs", folder / "logs", folder / "artifacts"):
            for path in list(subfolder.glob(f"{PARTIAL_PREFIX}*")):
                remove(path)
        yield Store(folder)


def _check_is_free(site: Path, folder: Path) -> None:
    """Refuse to start a site, or a matrix's folder, where the user has files that it would replace or mix with."""
    taken = []
    if not (site / SITE_MARKER).exists() and not any(map(_holds_results, find_matrix_folders(site))):
        taken += [site / name for name in SITE_FILES if not is_replaceable(site / name)]
        taken += site.glob("__init__.py")
    if folder.is_dir() and not ((folder / _LOCK_FILE).exists() or _holds_results(folder)):
        taken += sorted(folder.iterdir())
    # Another run may have started this folder a moment ago.
    if taken and not (folder / _LOCK_FILE).exists():
        raise EnvdoctorError(f"{taken[0]} is not a part of envdoctor's site, and is left alone. Choose another --out.")


def _holds_results(folder: Path) -> bool:
    with suppress(OSError), (folder / RESULTS_FILE).open("rb") as file:
        if re.match(rb'\W*format"\s*:\s*\d+,\s*"name"', file.read(100)):
            return True
    return bool(find_run_files(folder))


def read_latest(folder: Path) -> Results | None:
    """Return the stored results, with the cells of a killed run. If they are damaged, return the last complete run."""
    try:
        return _read_current(folder)
    except (FileNotFoundError, DamagedResultsError):
        return read_last_run(folder)


def _read_current(folder: Path) -> Results:
    """Read results.json, and add the cells that an unfinished run saved under unfinished/."""
    results = decode((folder / RESULTS_FILE).read_bytes(), folder / RESULTS_FILE)
    if results.finished:
        return results
    saved = [read_json(path, CellResult) for path in folder.glob("unfinished/*.json")]
    return _add_cells(results, {cell.id: cell for cell in saved if cell})


def read_last_run(folder: Path) -> Results | None:
    """Return the newest undamaged file under runs/, or None."""
    for path in reversed(find_run_files(folder)):
        with suppress(DamagedResultsError):
            return decode(path.read_bytes(), path)
    return None


def _add_cells(results: Results, finished: Mapping[str, CellResult]) -> Results:
    """Return the results with these cells added or replaced, and no longer pending."""
    cells = {cell.id: cell for cell in results.cells} | dict(finished)
    pending = [name for name in results.pending if name not in finished]
    return replace(results, cells=list(cells.values()), pending=pending)


def _write_when_there_is_room(path: Path, content: str | bytes) -> None:
    """Write a file, and retry for a few seconds if the disk is full.

    A repro that fills the disk frees the space when it ends, so the other cells can still be stored.
    """
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_ROOM
    while True:
        try:
            return atomic_write(path, content)
        except OSError as error:
            if error.errno not in DISK_FULL_ERRORS or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class Store:
    """A locked matrix folder. A run calls `begin`, then `add_cell` for each cell, then `finish`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._in_progress: Results | None = None
        self._finished: dict[str, CellResult] = {}
        self._has_unwritten_cells = False
        self._next_write = 0.0

    def read(self) -> Results | None:
        """Return the stored results. A damaged results.json is renamed, and the last complete run replaces it."""
        path = self.folder / RESULTS_FILE
        try:
            return _read_current(self.folder)
        except FileNotFoundError:
            results = read_last_run(self.folder)
        except DamagedResultsError as error:
            results = read_last_run(self.folder)
            backup = path.with_name(f"{RESULTS_FILE}.damaged-{time.time_ns()}")
            path.rename(backup)
            instead = "the last complete run is used" if results else "there is no complete run"
            log.warning("%s. It is kept as %s; %s.", error, backup.name, instead)
        if results:
            atomic_write(path, encode(results), durable=True)
        return results

    def add_file(self, name: str, content: str | bytes) -> None:
        """Store a log or an artifact, under a relative path that is named by its content."""
        if not (self.folder / name).exists():
            _write_when_there_is_room(self.folder / name, content)

    def copy_logs(self, owner: CellResult | Results, origin: Path) -> None:
        """Copy the logs, artifacts and Dockerfiles of a cell or a run from another matrix folder."""
        for name in _NAMED_FILE.findall(msgspec.json.encode(owner).decode()):
            if not (self.folder / name).exists() and (content := read_log(origin, name)) is not None:
                atomic_write(self.folder / name, content)

    def copy_history(self, origin: Path, *, before: str) -> None:
        """Copy the runs of another folder that started by `before`, except its shards and its latest run."""
        for path in find_run_files(origin)[:-1]:
            with suppress(DamagedResultsError):
                run = decode(path.read_bytes(), path)
                if run.started <= before and not run.shard:
                    self.copy_logs(run, origin)
                    atomic_write(self.folder / "runs" / path.name, encode(replace(run, name=self.folder.name)))

    def begin(self, results: Results) -> None:
        """Start a run, and write its initial state to results.json."""
        remove(self.folder / "unfinished")
        self._in_progress = results
        atomic_write(self.folder / RESULTS_FILE, encode(results), durable=True)

    def add_cell(self, cell: CellResult) -> None:
        """Save a finished cell at once, so that it is kept if the run is killed."""
        _write_when_there_is_room(self.folder / f"unfinished/{content_hash(cell.id)}.json", msgspec.json.encode(cell))
        self._finished[cell.id] = cell
        self._has_unwritten_cells = True

    def write_progress(self) -> None:
        """Rewrite results.json if more cells have finished, unless it was written too recently."""
        started = time.monotonic()
        if self._has_unwritten_cells and started >= self._next_write:
            _write_when_there_is_room(self.folder / RESULTS_FILE, encode(self.current()))
            self._has_unwritten_cells = False
            self._next_write = started + (time.monotonic() - started) / _MAX_WRITE_TIME_FRACTION

    def current(self) -> Results:
        """Return the state of the run in progress."""
        assert self._in_progress
        return _add_cells(self._in_progress, self._finished)

    def finish(self, results: Results) -> None:
        """Add a finished run to the history, and make it the latest state."""
        document = encode(results)
        atomic_write(self.folder / "runs" / self._next_run_name(results.started), document, durable=True)
        self.write_latest(document)

    def _next_run_name(self, started: str) -> str:
        """Return a file name that sorts after all stored runs, even if the clock has gone back."""
        stem = started.replace("-", "").replace(":", "")
        runs = find_run_files(self.folder)
        if runs:
            stem = max(stem, runs[-1].stem.partition("_")[0])
        numbers = [int(path.stem.partition("_")[2] or 0) for path in self.folder.glob(f"runs/{stem}*.json")]
        return f"{stem}_{max(numbers) + 1:03}.json" if numbers else f"{stem}.json"

    def write_latest(self, document: bytes) -> None:
        """Write a finished run to results.json, and remove the files of the run in progress."""
        atomic_write(self.folder / RESULTS_FILE, document, durable=True)
        remove(self.folder / "unfinished")

    def prune(self, keep: int) -> None:
        """Delete all but the newest `keep` runs, and the logs and artifacts that are no longer used."""
        runs = find_run_files(self.folder)
        for path in runs[:-keep]:
            path.unlink()
        used = set()
        for path in (*runs[-keep:], self.folder / RESULTS_FILE):
            used.update(_NAMED_FILE.findall(path.read_bytes().decode(errors="replace")))
        for path in (*self.folder.glob("logs/*.txt"), *self.folder.glob("artifacts/*")):
            if f"{path.parent.name}/{path.name}" not in used and is_named_by_hash(path):
                path.unlink()
