"""One matrix's folder, held by one run at a time."""

import hashlib
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.local_files import SITE_MARKER
from envdoctor.results.document import RESULTS_FILE, DamagedResultsError, decode, encode, run_files
from envdoctor.results.model import CellResult, Results
from envdoctor.util.file_lock import file_lock
from envdoctor.util.fs import PARTIAL_PREFIX, atomic_write, remove

log = logging.getLogger(__name__)

# results.json is rewritten as cells finish, but never for more than this share of the time.
_WRITING_SHARE = 0.03
_LOCK_FILE = ".lock"
_LOG_NAME = re.compile(rb'"logs/([\w-]+\.txt)"')


def log_path(text: str) -> str:
    return f"logs/{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:20]}.txt"


@contextmanager
def open_store(site: Path, name: str) -> Iterator["Store"]:
    folder = site / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (site / SITE_MARKER).touch()
        (folder / _LOCK_FILE).touch()
    except OSError as error:
        raise EnvdoctorError(f"Cannot write to {folder}: {error.strerror}. Choose another folder with --out.") from None
    busy = EnvdoctorError(f"Another run is writing {folder}. Wait for it, or choose another --out.")
    with file_lock(folder / _LOCK_FILE, busy=busy):
        for leftover in [path for part in (".", "runs", "logs") for path in (folder / part).glob(f"{PARTIAL_PREFIX}*")]:
            remove(leftover)
        yield Store(folder)


def read_latest(folder: Path) -> Results | None:
    """The stored state with the cells of a killed run, or the last whole run if results.json is damaged."""
    path = folder / RESULTS_FILE
    try:
        return _with_unfinished(decode(path.read_bytes(), path), folder)
    except (FileNotFoundError, DamagedResultsError):
        return read_last_run(folder)


def _with_unfinished(results: Results, folder: Path) -> Results:
    if results.finished:
        return results
    finished = {}
    for entry in (folder / "unfinished").glob("*.json"):
        with suppress(ValueError, FileNotFoundError):
            cell = msgspec.json.decode(entry.read_bytes(), type=CellResult)
            finished[cell.id] = cell
    return with_cells(results, finished)


def read_last_run(folder: Path) -> Results | None:
    for path in reversed(run_files(folder)):
        with suppress(DamagedResultsError):
            return decode(path.read_bytes(), path)
    return None


def with_cells(results: Results, finished: Mapping[str, CellResult]) -> Results:
    cells = {cell.id: cell for cell in results.cells} | dict(finished)
    return replace(
        results, cells=list(cells.values()), pending=[name for name in results.pending if name not in finished]
    )


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._under_way: Results | None = None
        self._finished: dict[str, CellResult] = {}
        self._written = 0
        self._next_write = 0.0

    def read(self) -> Results | None:
        """A damaged results.json is set aside, and the last whole run takes its place."""
        path = self.folder / RESULTS_FILE
        try:
            return _with_unfinished(decode(path.read_bytes(), path), self.folder)
        except FileNotFoundError:
            results = read_last_run(self.folder)
        except DamagedResultsError as damage:
            results = read_last_run(self.folder)
            aside = path.with_name(f"{RESULTS_FILE}.damaged-{time.time_ns()}")
            path.rename(aside)
            instead = "the last whole run is used" if results else "no whole run is left"
            log.warning("%s. It is kept as %s; %s.", damage, aside.name, instead)
        if results:
            atomic_write(path, encode(results), durable=True)
        return results

    def add_log(self, text: str) -> str:
        name = log_path(text)
        if not (self.folder / name).exists():
            atomic_write(self.folder / name, text)
        return name

    def copy_logs(self, cell: CellResult, origin: Path) -> None:
        lapsed = cell.lapse.log if cell.lapse else None
        for name in filter(None, (cell.dockerfile, lapsed, *(attempt.log for attempt in cell.attempts))):
            if (self.folder / name).exists() or not (origin / name).is_file():
                continue
            # Results are somebody else's data, and a link among them could get any file of this machine published.
            if (origin / name).resolve() == origin.resolve() / name:
                atomic_write(self.folder / name, (origin / name).read_bytes())

    def adopt_history(self, origin: Path, *, before: str) -> None:
        """Take over another folder's runs, but for its shards and its latest run."""
        for path in run_files(origin)[:-1]:
            with suppress(DamagedResultsError):
                run = decode(path.read_bytes(), path)
                if run.started <= before and not run.shard:
                    for cell in run.cells:
                        self.copy_logs(cell, origin)
                    atomic_write(self.folder / "runs" / path.name, encode(replace(run, name=self.folder.name)))

    def read_log(self, name: str | None) -> str:
        path = self.folder / (name or "")
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

    def begin(self, results: Results) -> None:
        remove(self.folder / "unfinished")
        self._under_way = results
        atomic_write(self.folder / RESULTS_FILE, encode(results), durable=True)

    def add_cell(self, cell: CellResult) -> None:
        atomic_write(self.folder / "unfinished" / f"{len(self._finished)}.json", msgspec.json.encode(cell))
        self._finished[cell.id] = cell

    def catch_up(self) -> None:
        if len(self._finished) > self._written and (started := time.monotonic()) >= self._next_write:
            atomic_write(self.folder / RESULTS_FILE, encode(self.current()))
            self._written = len(self._finished)
            self._next_write = started + (time.monotonic() - started) / _WRITING_SHARE

    def current(self) -> Results:
        assert self._under_way
        return with_cells(self._under_way, self._finished)

    def finish(self, results: Results) -> None:
        document = encode(results)
        stem = results.started.replace("-", "").replace(":", "")
        # A run must sort after the ones before it, whatever this machine's clock says.
        stem = max([stem, *(path.stem.partition("_")[0] for path in run_files(self.folder)[-1:])])
        same = [int(path.stem.partition("_")[2] or 0) for path in self.folder.glob(f"runs/{stem}*.json")]
        atomic_write(
            self.folder / "runs" / (f"{stem}_{max(same) + 1:03}.json" if same else f"{stem}.json"),
            document,
            durable=True,
        )
        self.settle(document)

    def settle(self, document: bytes) -> None:
        """Make a run that is in history the latest state."""
        atomic_write(self.folder / RESULTS_FILE, document, durable=True)
        remove(self.folder / "unfinished")

    def prune(self, keep: int) -> None:
        """Keep the newest runs, and the logs that they name."""
        runs = run_files(self.folder)
        for path in runs[:-keep]:
            path.unlink()
        named = {
            name
            for path in (*runs[-keep:], self.folder / RESULTS_FILE)
            for name in _LOG_NAME.findall(path.read_bytes())
        }
        for path in self.folder.glob("logs/*.txt"):
            if path.name.encode() not in named:
                path.unlink()
