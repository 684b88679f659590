"""Make two sides comparable: what one of them cannot show must not look like a difference."""

import re
from copy import deepcopy
from pathlib import Path

from msgspec.structs import replace

from envdoctor.diagnose.model import Side
from envdoctor.diagnose.sides.listing import read_project_name
from envdoctor.diagnose.sides.model import Reading
from envdoctor.packages.secrets import remove_credentials
from envdoctor.util.versions import sort_key

# The machine settings `locale` and `timezone` stand for these.
_SETTING_VARIABLES = ("LANG", "LC_ALL", "TZ")
_MAX_NAMES = 8


def align_sides(good_reading: Reading, bad_reading: Reading) -> tuple[Side, Side]:
    """Return the good and the bad side, with a note for each thing that had to be assumed or left out."""
    good, bad = _take_side(good_reading, bad_reading), _take_side(bad_reading, good_reading)
    if good.image and bad.image:
        return good, bad  # their files are compared
    _align_variables(good, bad, good_reading.hidden, bad_reading.hidden)
    for side, other in ((good, bad), (bad, good)):
        _find_editable_projects(side, other)
    for side, other in ((good, bad), (bad, good)):
        _drop_missing_files(side, other)
        if side.source == "listing" or side.image:
            for name, folder in other.editable.items():
                if name not in (side.pip or {}):
                    side.editable.setdefault(name, folder)
    if good.pip is not None and bad.pip is not None:
        _align_versions(good, bad, good.pip, bad.pip)
        _add_installers(good, bad, good.pip, bad.pip)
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
    if hidden:
        names = ", ".join(hidden[:_MAX_NAMES]) + (" and others" if len(hidden) > _MAX_NAMES else "")
        bad.notes.append(
            f"Variables that could hold secrets are not compared, and trials do not get them: {names}. "
            "If the command needs one, add it with --good-env and --bad-env."
        )
    if good.env is None or bad.env is None:
        return
    for name in (*hidden, *(_SETTING_VARIABLES if good.machine and bad.machine else ())):
        good.env.pop(name, None)
        bad.env.pop(name, None)


def _find_editable_projects(side: Side, other: Side) -> None:
    """Point each editable project of another machine at the same project on this one."""
    for name, source in list(side.editable.items()):
        if not side.image and source.startswith("/") and Path(source).is_dir():
            continue
        del side.editable[name]
        if not other.image and name in other.editable and Path(other.editable[name]).is_dir():
            side.editable[name] = other.editable[name]
        elif name == read_project_name(Path.cwd()):
            side.editable[name] = str(Path.cwd())
        elif "://" in source and side.pip is not None:
            side.pip[name] = side.urls[name] = source
        else:
            side.notes.append(f"The project {name} of {side.label} is not on this machine, and is left out.")


def _drop_missing_files(side: Side, other: Side) -> None:
    """Take a package from the index if the file that it was installed from is not here."""
    for name, source in list(side.urls.items()):
        if side.pip is None or not source.startswith("/") or (Path(source).exists() and not side.image):
            continue
        del side.urls[name]
        version = (other.pip or {}).get(name, "")
        if side.pip.get(name) != source:
            outcome = "is taken from the index"
        elif version[:1].isdigit():
            side.pip[name] = version
            outcome = f"gives no version, so {version} is assumed"
        else:
            del side.pip[name]
            outcome = "gives no version, so it is left out"
        side.notes.append(f"{name} in {side.label} came from a file that is not here, and {outcome}.")


def _align_versions(good: Side, bad: Side, before: dict[str, str], after: dict[str, str]) -> None:
    """Give a package one value on both sides if it is the same, and two if only its URL differs."""
    for side, versions in ((good, before), (bad, after)):
        for name in side.urls.keys() & versions.keys():
            versions[name] = remove_credentials(versions[name])
    for name in before.keys() & after.keys():
        urls = [remove_credentials(side.urls.get(name, "")).partition("#")[0] for side in (good, bad)]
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
