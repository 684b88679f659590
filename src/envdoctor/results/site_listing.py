"""Read and write index.json, which lists a site's matrices because a web server does not list folders."""

from pathlib import Path
from typing import Annotated

import msgspec

from envdoctor.errors import EnvdoctorError
from envdoctor.matrix.scalars import folder_name
from envdoctor.results.document import find_matrix_folders
from envdoctor.util.fs import decode_text
from envdoctor.util.own_files import write_own

LISTING_FILE = "index.json"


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
