"""Find, read and encode the files of a site: results, logs, and the list of its matrices."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec.structs import asdict, replace

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.scalars import folder_name
from envdoctor.results.model import FORMAT, CellResult, Results
from envdoctor.util.fs import decode_text
from envdoctor.util.own_files import write_own
from envdoctor.util.text import strip_control_codes

RESULTS_FILE = "results.json"
# msgspec's error for the fields to which later releases add values.
_UNKNOWN_KIND = re.compile(r"Invalid enum value '.*' - at `.*\.(kind|order)`")
# It lists the matrices of a site, because a web server does not list folders.
LISTING_FILE = "index.json"


class DamagedResultsError(EnvdoctorError):
    """A file does not hold valid results."""


class NewerFormatError(EnvdoctorError):
    """The results have a newer format than this envdoctor can read."""


class _Header(msgspec.Struct):
    format: int


class _RawCell(msgspec.Struct, gc=False):
    recipe: msgspec.Raw = msgspec.Raw(b"null")


class _RawCells(msgspec.Struct):
    cells: list[_RawCell]


def decode(data: bytes, origin: object) -> Results:
    """Parse and validate results. `origin` names the file or URL in errors."""
    document = data if data.startswith(b'{"') else decode_text(data)
    try:
        version = msgspec.json.decode(document, type=_Header).format
        if version > FORMAT:
            raise NewerFormatError(
                f"{origin} has format {version}, and this envdoctor reads up to {FORMAT}. Upgrade envdoctor."
            )
        results = msgspec.json.decode(document, type=Results)
        folder_name(results.name)
        raw_cells = msgspec.json.decode(document, type=_RawCells).cells
        return replace(results, cells=list(map(_note_unknown_keys, results.cells, raw_cells)))
    except (ValueError, RecursionError) as error:
        if _UNKNOWN_KIND.fullmatch(str(error)):
            raise NewerFormatError(f"{origin} was written by a newer envdoctor ({error}). Upgrade envdoctor.") from None
        raise DamagedResultsError(f"{origin} is damaged, or is not envdoctor's results: {error}") from None


def _note_unknown_keys(cell: CellResult, raw: _RawCell) -> CellResult:
    """Return the cell with `unknown_keys` set, if its recipe lost keys in decoding."""
    if not cell.recipe or msgspec.json.encode(cell.recipe) == bytes(raw.recipe):
        return cell
    unknown = _list_unknown_keys(msgspec.json.decode(raw.recipe), cell.recipe)
    return replace(cell, unknown_keys=cell.unknown_keys + unknown)


def _list_unknown_keys(stored: object, decoded: object) -> list[str]:
    """Return the keys of a stored record, and of the records in it, that have no field."""
    if not isinstance(stored, dict):
        return []
    fields = asdict(decoded) if isinstance(decoded, msgspec.Struct) else decoded
    unknown = []
    for key, value in stored.items():
        if isinstance(fields, dict) and key in fields:
            unknown += [f"{key}.{inner}" for inner in _list_unknown_keys(value, fields[key])]
        else:
            unknown.append(key)
    return unknown


def encode(results: Results) -> bytes:
    """Return the results as one line of JSON."""
    return msgspec.json.encode(results) + b"\n"


def read_results(path: str | Path) -> Results:
    """Read a results.json, a file under runs/, or a matrix's report folder."""
    path = Path(path) / RESULTS_FILE if Path(path).is_dir() else Path(path)
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {path}: {error.strerror}.") from None


def find_matrix_folders(site: Path) -> list[Path]:
    """Return the folders of a site that have a results.json, sorted by name."""
    return sorted(path.parent for path in site.glob(f"*/{RESULTS_FILE}"))


def find_run_files(folder: Path) -> list[Path]:
    """Return the stored runs, oldest first.

    The names are like `20261225T020000Z.json`, and `20261225T020000Z_001.json` for a second run in the same second.
    """
    return sorted(folder.glob(f"runs/{'[0-9]' * 8}T*.json"))


class _Listing(msgspec.Struct, frozen=True):
    matrices: Annotated[list[str], msgspec.Meta(max_length=1000)]


def write_listing(root: Path) -> None:
    """Write the index.json of the site at `root`."""
    listing = _Listing([folder.name for folder in find_matrix_folders(root)])
    write_own(root / LISTING_FILE, msgspec.json.encode(listing) + b"\n")


def parse_listing(data: bytes, origin: str) -> list[str]:
    """Parse an index.json and return its matrix names. `origin` names the file or URL in errors."""
    try:
        return [folder_name(name) for name in msgspec.json.decode(decode_text(data), type=_Listing).matrices]
    except (ValueError, RecursionError) as error:
        raise EnvdoctorError(f"{origin} is not an envdoctor site's list of matrices: {error}") from None


def find_main_log(cell: CellResult) -> str | None:
    """Return the log of an attempt that has the cell's outcome, or else the first log."""
    logged = [attempt for attempt in cell.attempts if attempt.log]
    return min(logged, key=lambda attempt: attempt.outcome is not cell.outcome).log if logged else None


def read_log(folder: Path, log: str | None) -> bytes | None:
    """Return a whole log or artifact, or None if it is missing."""
    with suppress(OSError), _open_log(folder, log) as file:
        return file.read()
    return None


def read_log_text(folder: Path, log: str | None) -> str:
    """Return the text of a log, with `\\n` for every kind of line end, or "" if it is missing."""
    return re.sub("\r\n?", "\n", (read_log(folder, log) or b"").decode(errors="replace"))


def read_excerpt(folder: Path, log: str | None, max_bytes: int) -> str | None:
    """Return the start and end of a log, or None if it is missing. The end gets more room: errors are usually there."""
    try:
        with _open_log(folder, log) as file:
            data = file.read(max_bytes + 1)
            if len(data) > max_bytes:
                head_size = max_bytes // 4
                tail_start = file.seek(head_size - max_bytes, os.SEEK_END)
                data = data[:head_size] + f"\n[… {tail_start - head_size:,} bytes left out …]\n".encode() + file.read()
    except OSError:
        return None
    return strip_control_codes(data.decode(errors="replace"))


def _open_log(folder: Path, log: str | None) -> BinaryIO:
    # In a downloaded site, following a symbolic link could publish any file on this machine.
    path = folder / (log or "")
    if not path.is_file() or path.is_symlink() or path.parent.is_symlink():
        raise FileNotFoundError(path)
    return path.open("rb")


def log_path(text: str) -> str:
    """Return where a log is stored, relative to the matrix's folder. The name is a hash of the text."""
    return f"logs/{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:20]}.txt"
