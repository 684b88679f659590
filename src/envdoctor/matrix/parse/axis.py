"""Build an Axis from its entry in the matrix file."""

import logging
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from msgspec.structs import replace

from envdoctor.matrix import scalars
from envdoctor.matrix.errors import ErrorCollector, KeyPath
from envdoctor.matrix.model import Axis, AxisTarget, AxisValue, CommitDiscovery, Discovery, Overlay, Probe
from envdoctor.matrix.parse.schema import RECIPE
from envdoctor.matrix.parse.shapes import Json
from envdoctor.matrix.recipe import RESOLUTIONS
from envdoctor.matrix.selectors import version_range
from envdoctor.util.package_syntax import PACKAGE_SYNTAX

log = logging.getLogger(__name__)

# The placeholder value of an axis that has only `discover`, until its versions are known.
UNDISCOVERED = "0"


def make_overlay(entry: Json, place: KeyPath) -> Overlay:
    """Return the recipe keys of an entry as an Overlay."""
    return Overlay({key: raw for key, raw in entry.items() if key in RECIPE}, place)


def read_axis(name: str, raw: Any, errors: ErrorCollector) -> Axis:
    """Build an Axis from a list of values, or from a mapping of axis keys."""
    place = ("axes", name)
    entry: Json = {"values": raw or []}
    values_place: KeyPath = place
    if isinstance(raw, dict):
        entry = raw
        values_place = (*place, "values")
    has_errors = errors.has_unreadable(*place)
    subject = _read_target(entry, place, errors)
    if subject is None and name == "python":
        subject = AxisTarget("python", "python")
    values = {}
    for value, keys, value_place in _list_values(entry.get("values", []), values_place, errors):
        values[value] = _read_value(keys, subject, value_place, errors)
    if "discover" in entry and values:
        message = 'use "values" or "discover"; for both, put discover under a value.'
        errors.reject((*place, "discover"), message, key=True)
    elif "discover" in entry:
        values = {UNDISCOVERED: _read_value({"discover": entry["discover"]}, subject, place, errors)}
        subject = values[UNDISCOVERED].subject
    elif not values and not has_errors:
        errors.reject(place, f'axis "{name}" has no values. Add "values" or "discover".', key=True)
    if not name.strip():
        errors.reject(place, "an axis needs a name.", key=True)
    if name == "resolution" and subject is None:
        _warn_of_other_resolutions(values)
    return Axis(
        name,
        values,
        subject,
        Probe(**entry["probe"]) if "probe" in entry else None,
        tuple(entry.get("recognize", ())),
        entry.get("title"),
        open=errors.has_unreadable(*place) or any(value.discovery for value in values.values()),
        has_commits=all(isinstance(value.discovery, CommitDiscovery) for value in values.values()) and bool(values),
    )


def _warn_of_other_resolutions(values: dict[str, AxisValue]) -> None:
    """Warn of a value that looks misspelled. It is no error, since the axis may be about a screen's resolution."""
    message = 'With the value "%s", the resolution axis is only a variable. To choose versions, use only %s.'
    for name, value in values.items():
        is_misspelled = get_close_matches(name, RESOLUTIONS, cutoff=0.8)
        if name not in RESOLUTIONS and not value.overlay.keys and (is_misspelled or values.keys() & RESOLUTIONS):
            log.warning(message, name, ", ".join(RESOLUTIONS))


def _read_target(entry: Json, place: KeyPath, errors: ErrorCollector) -> AxisTarget | None:
    """Return the package, variable or setting that an entry names under `pip`, `conda`, `apt`, `env` or `machine`."""
    kinds: list[Any] = [kind for kind in (*PACKAGE_SYNTAX, "env", "machine") if kind in entry]
    if len(kinds) > 1:
        both = " and ".join(kinds)
        errors.reject(place, f'"{place[-1]}" has both {both}. Keep one; set the other under each value.', key=True)
    return AxisTarget(kinds[0], entry[kinds[0]]) if kinds else None


def _list_values(raw: Json | list[str], place: KeyPath, errors: ErrorCollector) -> Iterator[tuple[str, Json, KeyPath]]:
    """Yield each value's name, keys and place."""
    if isinstance(raw, dict):
        for value, keys in raw.items():
            # Report errors in a value's implied keys at its name, not at the keys under it.
            errors.positions.values[*place, value] = errors.positions.keys[*place, value]
            yield value, keys or {}, (*place, value)
        return
    seen = set()
    for index, value in enumerate(raw):
        if value in seen:
            errors.add((*place, index), f'value "{value}" is listed twice. Keep one.')
        else:
            seen.add(value)
            yield value, {}, (*place, index)


def _read_value(entry: Json, subject: AxisTarget | None, place: KeyPath, errors: ErrorCollector) -> AxisValue:
    """Build an AxisValue, with its `discover` options if it has any."""
    value = AxisValue(make_overlay(entry, place), subject, recognize=tuple(entry.get("recognize", ())))
    if "discover" not in entry:
        return value
    place = (*place, "discover")
    if "git" in entry["discover"]:
        return replace(value, discovery=_read_commit_discovery(entry["discover"], place, errors))
    options = {key: option for key, option in entry["discover"].items() if key not in PACKAGE_SYNTAX}
    if "range" in options:
        try:
            version_range(options["range"], "version")
        except ValueError as error:
            errors.add((*place, "range"), str(error))
    subject = _read_target(entry["discover"], place, errors) or subject
    if subject and subject.kind in ("pip", "conda", "python"):
        package = subject.name.partition("[")[0]
        discovery = Discovery("pip" if subject.kind == "pip" else "conda", package, **options)
        return replace(value, subject=subject, discovery=discovery)
    if not errors.has_unreadable(*place[:2]):
        errors.reject(place, 'discover needs a package. Add "pip: NAME" or "conda: NAME".', key=True)
    return value


def _read_commit_discovery(options: Json, place: KeyPath, errors: ErrorCollector) -> CommitDiscovery:
    for key in options:
        if key not in CommitDiscovery.__struct_fields__:
            errors.reject((*place, key), f'"{key}" does not apply to commits. Remove it.', key=True)
    try:
        scalars.commit_range(options.get("range", ".."))
    except ValueError as error:
        errors.add((*place, "range"), str(error))
    return CommitDiscovery(options["git"], options.get("range"), options.get("last"))
