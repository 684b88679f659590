"""Results to and from JSON."""

from pathlib import Path

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.scalars import folder_name
from envdoctor.results.model import FORMAT, Results
from envdoctor.util.fs import decode_text

RESULTS_FILE = "results.json"


class DamagedResultsError(EnvdoctorError):
    pass


class NewerFormatError(EnvdoctorError):
    pass


class _Header(msgspec.Struct):
    format: int


def decode(data: bytes, origin: object) -> Results:
    """`origin` names the file or URL in errors."""
    document = data if data.startswith(b'{"') else decode_text(data)
    try:
        found = msgspec.json.decode(document, type=_Header).format
        if found > FORMAT:
            raise NewerFormatError(
                f"{origin} has format {found}, and this envdoctor reads up to {FORMAT}. Upgrade envdoctor."
            )
        results = msgspec.json.decode(document, type=Results)
        folder_name(results.name)
    except (ValueError, RecursionError) as error:
        raise DamagedResultsError(f"{origin} is damaged, or is not envdoctor's results: {error}") from None
    return results


def encode(results: Results) -> bytes:
    return msgspec.json.encode(results) + b"\n"


def read_results(path: str | Path) -> Results:
    """Read a results.json, a file under runs/, or a matrix's report folder."""
    path = Path(path) / RESULTS_FILE if Path(path).is_dir() else Path(path)
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise EnvdoctorError(f"Cannot read {path}: {error.strerror}.") from None


def matrix_folders(site: Path) -> list[Path]:
    return sorted(path.parent for path in site.glob(f"*/{RESULTS_FILE}"))


def run_files(folder: Path) -> list[Path]:
    """Oldest first: `20261225T020000Z.json`, then `20261225T020000Z_001.json` for another in the same second."""
    return sorted(folder.glob("runs/[0-9]*.json"))
