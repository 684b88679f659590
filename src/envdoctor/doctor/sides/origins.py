"""Give each package of two sides its own source: an index, a file, a URL or the project. There is no fallback."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envdoctor.doctor.model import Reading, Side
from envdoctor.errors import SetupError
from envdoctor.packages.pip.origins import find_own_index
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.privacy.redaction import reveal
from envdoctor.privacy.urls import clean_urls
from envdoctor.privacy.words import MASK
from envdoctor.starter.project.sources import read_sources
from envdoctor.util.package_names import read_project_name

_REQUESTS_AT_ONCE = 8
# conda-forge has the packages of Anaconda's own channels under the same names.
_MAIN_CHANNEL = re.compile(
    r"(?:^|/)(?:conda-forge|defaults|anaconda|main|pkgs/\w+|pypi|<\w+>)(?:/label/\w+)?(?:/noarch|/\w+-\w+)?/?$|^$"
)


def find_other_channels(channels: dict[str, str]) -> dict[str, str]:
    """Return the packages whose channel conda-forge does not stand for, each with its channel."""
    return {name: clean_urls(channel) for name, channel in channels.items() if not _MAIN_CHANNEL.search(channel)}


def share_projects(good: Side, bad: Side) -> None:
    """Make each project that a side has as a folder the same folder on both sides, and never a release."""
    own = read_project_name(Path.cwd())
    folders = {own: str(Path.cwd())} if own else {}
    for side in (good, bad):
        for name, source in side.editable.items():
            if not side.image and source.startswith("/") and Path(source).is_dir():
                folders[name] = source
    projects = good.editable.keys() | bad.editable.keys()
    for side in (good, bad):
        # In a listing, the project of this folder looks like any package.
        listed = {own} if own and side.source == "listing" and own not in side.urls else set()
        for name in sorted(projects | listed):
            _take_project(side, name, folders.get(name))


def _take_project(side: Side, name: str, folder: str | None) -> None:
    pip = {} if side.pip is None else side.pip
    source = side.editable.pop(name, None)
    if folder and name in pip:
        side.notes.append(f"{name} is the project in {folder}, so trials use that, and not {name} {pip.pop(name)}.")
        side.urls.pop(name, None)
    if folder:
        is_here = source and not side.image and source.startswith("/") and Path(source).is_dir()
        side.editable[name] = str(source) if is_here else folder
    elif source and "://" in source:
        pip[name] = side.urls[name] = source
    elif source:
        side.notes.append(f"The project {name} of {side.label} is not on this machine, and is left out.")
    elif name in pip and name not in side.urls and side.source == "listing":
        side.unavailable[name] = "the other side has it as a project, which is not on this machine"


def keep_sources(side: Side, reading: Reading, other: Side, other_reading: Reading) -> None:
    """Mark the packages of a side whose file, URL or channel is out of reach."""
    for name, channel in reading.channels.items():
        side.unavailable[name] = f"it is from the conda channel {channel}, and envdoctor uses only conda-forge"
    pip, others = side.pip or {}, other.pip or {}
    for name, source in list(side.urls.items()):
        if MASK in source:
            side.unavailable[name] = "its address had a secret, which was not kept"
        elif source.startswith("/") and (side.image or not Path(source).exists()):
            del side.urls[name]
            # Only the other side can show that the index's package of this name is the same one.
            if name not in others or name in other_reading.side.urls or other_reading.hides_sources:
                side.unavailable[name] = "it came from a file that is not here"
                continue
            pip[name] = others[name] if pip[name] == source else pip[name]
            side.notes.append(
                f"{name} in {side.label} came from a file that is not here. The index's {pip[name]} is used."
            )
    for name in pip.keys() & other_reading.side.urls.keys() - side.urls.keys() if reading.hides_sources else ():
        side.unavailable[name] = f"{side.label} does not say where it came from, and {other.label} has it from no index"


def locate_packages(side: Side, reading: Reading, other: Reading) -> None:
    """Find the private index of each package. A side that names none for a package has the other side's."""
    indexes, project = read_indexes(), read_sources(Path.cwd())

    def locate(name: str) -> None:
        declared = reading.indexes.get(name) or other.indexes.get(name) or project.list_indexes(name)
        try:
            index = find_own_index(indexes, name, (side.pip or {})[name], declared)
        except SetupError as error:
            side.unavailable[name] = error.summary
            return
        if index:
            side.indexes[name] = index
            if declared:  # the user's own file names it, and the fix needs it
                reveal(index)

    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        list(pool.map(locate, sorted((side.pip or {}).keys() - side.urls.keys() - side.unavailable.keys())))
