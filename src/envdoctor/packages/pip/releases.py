"""List a package's releases with their days, and find which of them a Python can install without a build."""

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename

from envdoctor.packages.pip.index import list_files
from envdoctor.packages.pip.settings import Indexes
from envdoctor.util.versions import sort_key, sort_values

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage


class Release(Struct, frozen=True):
    """`is_usable` means that it is not yanked, and has a wheel for this Python and this machine."""

    version: str
    day: datetime | None = None
    is_usable: bool = True
    is_yanked: bool = False
    # Whether its Requires-Python allows this Python, and whether it has a wheel for any.
    is_allowed: bool = True
    has_wheels: bool = True

    @property
    def is_prerelease(self) -> bool:
        """Whether an installer takes it only if it must."""
        key = sort_key(self.version, "version")
        return bool(key and key.is_prerelease)


def list_dated_releases(indexes: Indexes, name: str, python: str) -> list[Release]:
    """Return a package's releases, oldest version first. `python` is a series, such as 3.12."""
    series = tuple(map(int, python.split(".")))
    interpreter = f"cp{series[0]}{series[1]}"
    accepted = {
        *tags.cpython_tags(series, [interpreter, f"{interpreter}m"]),
        *tags.compatible_tags(series, interpreter),
    }
    files: dict[str, list[DistributionPackage]] = {}
    for file in (file for index in indexes.remote for file in list_files(indexes, index, name)):
        files.setdefault(str(file.version), []).append(file)
    releases = []
    for version in sort_values(files, "version"):
        allowed = [file for file in files[version] if _allows(file.requires_python, python)]
        releases.append(
            Release(
                version,
                min((file.upload_time for file in files[version] if file.upload_time), default=None),
                is_usable=any(_fits(file.filename, accepted) and not file.is_yanked for file in allowed),
                is_yanked=all(file.is_yanked for file in files[version]),
                is_allowed=bool(allowed),
                has_wheels=any(file.filename.endswith(".whl") for file in files[version]),
            )
        )
    return releases


def _fits(file_name: str, accepted: set[tags.Tag]) -> bool:
    with suppress(ValueError):
        return not accepted.isdisjoint(parse_wheel_filename(file_name)[3])
    return False


def _allows(requires_python: str | None, python: str) -> bool:
    try:
        return f"{python}.99" in SpecifierSet(requires_python or "")
    except InvalidSpecifier:
        return True
