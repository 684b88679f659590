"""Make two sides comparable. What one of them cannot show must not look like a difference.

Each package keeps its own source: an index, a file, a URL or the project. There is no fallback.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

from msgspec.structs import replace

from envdoctor.doctor.model import Reading, Side
from envdoctor.errors import SetupError
from envdoctor.packages.pip.index import find_own_index
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.privacy.redaction import MASK, clean_urls, remove_credentials, reveal
from envdoctor.starter.project.metadata import read_sources
from envdoctor.util.package_syntax import read_project_name
from envdoctor.util.text import join_limited
from envdoctor.util.versions import extends_version, is_same_version, sort_key

# The machine settings `locale` and `timezone` stand for these.
_SETTING_VARIABLES = ("LANG", "LC_ALL", "TZ")
_MAX_NAMES = 8
_REQUESTS_AT_ONCE = 8
# conda-forge has the packages of Anaconda's own channels under the same names.
_MAIN_CHANNEL = re.compile(
    r"(?:^|/)(?:conda-forge|defaults|anaconda|main|pkgs/\w+|pypi|<\w+>)(?:/label/\w+)?(?:/noarch|/\w+-\w+)?/?$|^$"
)


def align_sides(good_reading: Reading, bad_reading: Reading) -> tuple[Side, Side]:
    """Return the good and the bad side, with a note for each thing that had to be assumed or left out."""
    good, bad = _take_side(good_reading, bad_reading), _take_side(bad_reading, good_reading)
    if good.image and bad.image:
        return good, bad  # their files are compared
    _align_variables(good, bad, good_reading.hidden, bad_reading.hidden)
    if not (good.is_real and bad.is_real):
        _share_projects(good, bad)
    _keep_sources(good, good_reading, bad, bad_reading)
    _keep_sources(bad, bad_reading, good, good_reading)
    if good.pip is not None and bad.pip is not None:
        _align_versions(good, bad, good.pip, bad.pip)
        _add_installers(good, bad, good.pip, bad.pip)
    _locate_packages(good, good_reading, bad_reading)
    _locate_packages(bad, bad_reading, good_reading)
    return good, bad


def _take_side(reading: Reading, other: Reading) -> Side:
    """Return a copy of a side. Against pip's listing, conda's Python packages are compared as pip sees them."""
    side = deepcopy(reading.side)
    if side.conda and other.side.conda is None and reading.conda_as_pip:
        side.notes.append(f"{other.side.label} has no conda packages, so those of {side.label} are taken from pip.")
        return replace(side, pip=reading.conda_as_pip | (side.pip or {}), conda=None, conda_builds={})
    return side


def _align_variables(good: Side, bad: Side, good_hidden: list[str], bad_hidden: list[str]) -> None:
    hidden = sorted({*good_hidden, *bad_hidden})
    if good.env is None or bad.env is None:
        return
    if hidden:
        bad.notes.append(f"Variables that could hold secrets are not compared: {join_limited(hidden, _MAX_NAMES)}.")
    for name in (*hidden, *(_SETTING_VARIABLES if good.machine and bad.machine else ())):
        good.env.pop(name, None)
        bad.env.pop(name, None)


def _align_versions(good: Side, bad: Side, before: dict[str, str], after: dict[str, str]) -> None:
    """Give a package one value on both sides if it is the same, and two if only its URL differs."""
    for side, versions in ((good, before), (bad, after)):
        for name in side.urls.keys() & versions.keys():
            versions[name] = remove_credentials(versions[name])
    for name in before.keys() & after.keys():
        if name in good.unavailable or name in bad.unavailable:
            continue
        urls = [remove_credentials(side.urls.get(name, "")).partition("#")[0] for side in (good, bad)]
        # A snapshot has no secret query. The side that has one can fetch the file for both.
        for number, (side, other) in enumerate(((good, bad), (bad, good))):
            if side.source == "snapshot" and urls[number] and urls[number] == urls[1 - number].partition("?")[0]:
                side.urls[name], urls[number] = other.urls[name], urls[1 - number]
        key = sort_key(before[name], "version")
        same_version = key is not None and key == sort_key(after[name], "version")
        if urls[0] != urls[1]:
            if same_version:
                before[name], after[name] = urls[0] or before[name], urls[1] or after[name]
        elif same_version or (urls[0] and not (key and sort_key(after[name], "version"))):
            before[name] = after[name]


def _add_installers(good: Side, bad: Side, before: dict[str, str], after: dict[str, str]) -> None:
    """Fill in what pip freeze leaves out: pip, and before Python 3.12 also setuptools and wheel."""
    for side, listed, other, installed in ((good, before, bad, after), (bad, after, good, before)):
        if side.source != "listing" or other.source == "listing" or "pip" in listed or side.conda:
            continue
        if "pip" in installed:
            listed["pip"] = installed["pip"]
        if not re.match(r"2\.|3\.(\d|10|11)\b", side.python or ""):
            continue
        for name in ("setuptools", "wheel"):
            if name in listed or name not in installed:
                continue
            # On the bad side, an assumed package could hide the cause.
            if side is good:
                listed[name] = installed[name]
            assumed = f"{installed[name]} is assumed" if side is good else "it is taken to be absent"
            side.notes.append(f"{side.label} does not list {name}, which pip freeze leaves out; {assumed}.")


def find_other_channels(channels: dict[str, str]) -> dict[str, str]:
    """Return the packages whose channel conda-forge does not stand for, each with its channel."""
    return {name: clean_urls(channel) for name, channel in channels.items() if not _MAIN_CHANNEL.search(channel)}


def _share_projects(good: Side, bad: Side) -> None:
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


def _keep_sources(side: Side, reading: Reading, other: Side, other_reading: Reading) -> None:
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


def _locate_packages(side: Side, reading: Reading, other: Reading) -> None:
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


def move_into(environment: Side, good: Side, bad: Side) -> tuple[Side, Side]:
    """Return two locks' sides as edits to an environment. Both keep what it has, and neither lock lists."""
    kept = {}
    python = environment.python
    for kind in ("pip", "conda"):
        locked = {*(good.pip or ()), *(bad.pip or ()), *(good.conda or ()), *(bad.conda or ())}
        kept[kind] = {name: each for name, each in (getattr(environment, kind) or {}).items() if name not in locked}
    own, wanted = ((each.pip or {}) | (each.conda or {}) for each in (environment, bad))
    if any(not is_same_version(own[name], wanted[name]) for name in own.keys() & wanted.keys()):
        bad.notes.append(f"Your environment has other versions than {bad.label}. Trials used those of {bad.label}.")
    good, bad = (
        replace(
            side,
            pip=kept["pip"] | (side.pip or {}),
            conda=kept["conda"] | (side.conda or {}) or None,
            editable=environment.editable,
            python=python if python and extends_version(python, side.python or python) else side.python,
        )
        for side in (good, bad)
    )
    return good, replace(bad, source="lock", interpreter=environment.interpreter)
