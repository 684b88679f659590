"""Make two sides comparable: what one of them cannot show must not look like a difference."""

import re
from copy import deepcopy

from msgspec.structs import replace

from envdoctor.doctor.model import Reading, Side
from envdoctor.doctor.sides.origins import keep_sources, locate_packages, share_projects
from envdoctor.privacy.urls import remove_credentials
from envdoctor.util.text import join_limited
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
    if not (good.is_real and bad.is_real):
        share_projects(good, bad)
    keep_sources(good, good_reading, bad, bad_reading)
    keep_sources(bad, bad_reading, good, good_reading)
    if good.pip is not None and bad.pip is not None:
        _align_versions(good, bad, good.pip, bad.pip)
        _add_installers(good, bad, good.pip, bad.pip)
    locate_packages(good, good_reading, bad_reading)
    locate_packages(bad, bad_reading, good_reading)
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
