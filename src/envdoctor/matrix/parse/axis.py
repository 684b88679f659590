"""From an axis as it was typed to an Axis."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from envdoctor.matrix.errors import ErrorCollector, KeyPath
from envdoctor.matrix.model import Axis, AxisTarget, AxisValue, Discovery, Overlay, Probe
from envdoctor.matrix.parse.schema import RECIPE
from envdoctor.matrix.parse.shapes import Json
from envdoctor.matrix.selectors import version_range

# The one value of an axis that is all `discover`, until the index has answered.
UNDISCOVERED = "0"


def overlay_of(entry: Json, place: KeyPath) -> Overlay:
    return Overlay({key: typed for key, typed in entry.items() if key in RECIPE}, place)


def read_axis(name: str, typed: Any, problems: ErrorCollector) -> Axis:
    place = ("axes", name)
    entry: Json = typed if isinstance(typed, dict) else {"values": typed or []}
    values_at = (*place, "values") if isinstance(typed, dict) else place
    damaged = problems.unread_under(*place)
    subject = _subject(entry, place, problems) or (AxisTarget("python", "python") if name == "python" else None)
    values = {
        value: _read_value(keys, subject, value_at, problems)
        for value, keys, value_at in _typed_values(entry.get("values", []), values_at, problems)
    }
    if "discover" in entry and values:
        message = 'use "values" or "discover"; for both, put discover under a value.'
        problems.reject((*place, "discover"), message, key=True)
    elif "discover" in entry:
        values = {UNDISCOVERED: _read_value({"discover": entry["discover"]}, subject, place, problems)}
        subject = values[UNDISCOVERED].subject
    elif not values and not damaged:
        problems.reject(place, f'axis "{name}" has no values. Add "values" or "discover".', key=True)
    if not name.strip():
        problems.reject(place, "an axis needs a name.", key=True)
    return Axis(
        name,
        values,
        subject,
        Probe(**entry["probe"]) if "probe" in entry else None,
        tuple(entry.get("recognize", ())),
        entry.get("title"),
        open=problems.unread_under(*place) or any(value.discovery for value in values.values()),
    )


def _subject(entry: Json, place: KeyPath, problems: ErrorCollector) -> AxisTarget | None:
    subjects = [AxisTarget(kind, entry[kind]) for kind in ("pip", "conda", "apt", "env") if kind in entry]
    if len(subjects) > 1:
        kinds = " and ".join(subject.kind for subject in subjects)
        problems.reject(place, f'"{place[-1]}" has both {kinds}. Keep one; set the other under each value.', key=True)
    return subjects[0] if subjects else None


def _typed_values(
    typed: Json | list[str], place: KeyPath, problems: ErrorCollector
) -> Iterator[tuple[str, Json, KeyPath]]:
    if isinstance(typed, dict):
        for value, keys in typed.items():
            # What a value implies is blamed on its name, not on the keys under it.
            problems.positions.values[*place, value] = problems.positions.keys[*place, value]
            yield value, keys or {}, (*place, value)
        return
    seen = set()
    for index, value in enumerate(typed):
        if value in seen:
            problems.add((*place, index), f'value "{value}" is listed twice. Keep one.')
        else:
            seen.add(value)
            yield value, {}, (*place, index)


def _read_value(entry: Json, subject: AxisTarget | None, place: KeyPath, problems: ErrorCollector) -> AxisValue:
    value = AxisValue(overlay_of(entry, place), subject, recognize=tuple(entry.get("recognize", ())))
    if "discover" not in entry:
        return value
    place = (*place, "discover")
    options = {key: option for key, option in entry["discover"].items() if key not in ("pip", "conda")}
    if "range" in options:
        try:
            version_range(options["range"], "version")
        except ValueError as error:
            problems.add((*place, "range"), str(error))
    subject = _subject(entry["discover"], place, problems) or subject
    if subject and subject.kind in ("pip", "conda", "python"):
        package = subject.name.partition("[")[0]
        discovery = Discovery("pip" if subject.kind == "pip" else "conda", package, **options)
        return replace(value, subject=subject, discovery=discovery)
    if not problems.unread_under(*place[:2]):
        problems.reject(place, 'discover needs a package. Add "pip: NAME" or "conda: NAME".', key=True)
    return value
