"""What a listing or a lock file says."""

from msgspec import Struct
from packaging.markers import Marker

# The values of environment markers (PEP 508) for which a listing is read. None selects every package.
MarkerValues = dict[str, str] | None


class ListedPackage(Struct, frozen=True):
    """One package of a listing. `source` is its URL or folder, if it does not come from an index."""

    kind: str
    name: str
    version: str | None = None
    source: str | None = None
    editable: bool = False
    # conda's build string.
    build: str | None = None
    # The indexes or the conda channel that it may have come from, if the listing says.
    indexes: tuple[str, ...] = ()


class Listing(Struct, frozen=True):
    """The packages of a listing. A package appears twice if the listing has two versions of it."""

    packages: list[ListedPackage]
    # The Python that the listing names, and the range of Pythons that it allows.
    python: str | None = None
    requires_python: str | None = None
    # The lines that ask for a package or another file, but do not say which version is installed.
    unpinned: list[str] = []
    # It shows a package from a folder or a URL like any other, as `pip list` does.
    hides_sources: bool = False


def marker_applies(marker: str | None, values: MarkerValues, extras: tuple[str, ...] = ()) -> bool:
    """Return whether a marker is true with no extra, or with any of `extras`."""
    if not marker or values is None:
        return True
    return any(Marker(marker).evaluate(values | {"extra": extra}) for extra in ("", *extras))
