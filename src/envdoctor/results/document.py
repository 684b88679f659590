"""Convert results to and from JSON, and find their files."""

from pathlib import Path

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.scalars import folder_name
from envdoctor.results.model import FORMAT, Results
from envdoctor.util.fs import decode_text

RESULTS_FILE = "results.json"


class DamagedResultsError(EnvdoctorError):
    """A file does not hold valid results."""


class NewerFormatError(EnvdoctorError):
    """The results have a newer format than this envdoctor can read."""


class _Header(msgspec.Struct):
    format: int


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
    except (ValueError, RecursionError) as error:
        raise DamagedResultsError(f"{origin} is damaged, or is not envdoctor's results: {error}") from None
    return results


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
    return sorted(folder.glob("runs/[0-9]*.json"))
