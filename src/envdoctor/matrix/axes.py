"""From an axis as it was typed to its values, and what each value adds to a recipe."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from envdoctor.matrix import schema
from envdoctor.matrix.model import KEY_AXES, LATEST, NONE, Axis, AxisValue, Discovery, Overlay, Probe, Subject
from envdoctor.matrix.problems import Place, Problems
from envdoctor.matrix.requirements import name_of
from envdoctor.matrix.selectors import version_range

# The one value of an axis that is all `discover`, until the index has answered.
UNDISCOVERED = "0"
_KINDS = ("pip", "conda", "apt", "env")


def overlay_of(entry: schema.RecipeEntry, place: Place) -> Overlay:
    typed = entry.model_fields_set & schema.RecipeEntry.model_fields.keys()
    return Overlay(entry.model_dump(include=typed, exclude_none=True), place)


def read_axis(name: str, entry: schema.AxisEntry, problems: Problems, *, damaged: bool) -> Axis:
    """A `damaged` axis has been complained of already, so what it lacks is not a further mistake."""
    place = ("axes", name)
    subjects = [Subject(kind, getattr(entry, kind)) for kind in _KINDS if getattr(entry, kind)]  # type: ignore[arg-type]
    if len(subjects) > 1:
        kinds = " and ".join(subject.kind for subject in subjects)
        problems.add(place, f'axis "{name}" has both {kinds}. Keep one, and set the other under each value.', key=True)
    subject = subjects[0] if subjects else Subject("python", "python") if name == "python" else None
    values = {
        value: _read_value(value, keys, subject, (*place, "values", value), problems)
        for value, keys in entry.values.items()
    }
    if entry.discover and values:
        problems.add(
            (*place, "discover"), 'use "values" or "discover"; for both, put discover under a value.', key=True
        )
    elif entry.discover:
        whole = schema.ValueEntry.model_construct(discover=entry.discover)
        values = {UNDISCOVERED: _read_value(UNDISCOVERED, whole, subject, place, problems)}
    elif not values and not damaged:
        hint = "Move it to the top level." if name in ("include", "exclude") else 'Add "values" or "discover".'
        problems.add(place, f'axis "{name}" has no values. {hint}', key=True)
    return Axis(
        name,
        values or {UNDISCOVERED: AxisValue(Overlay({}, place), discovery=Discovery("pip", name))},
        subject,
        Probe(entry.probe.run, entry.probe.match) if entry.probe else None,
        tuple(entry.recognize),
        entry.title,
        open=damaged or not values or any(value.discovery for value in values.values()),
    )


def _read_value(
    name: str, entry: schema.ValueEntry, subject: Subject | None, place: Place, problems: Problems
) -> AxisValue:
    value = AxisValue(overlay_of(entry, place), subject, recognize=tuple(entry.recognize))
    if not entry.discover:
        return value
    options = entry.discover.model_dump(exclude={"pip", "conda"})
    if entry.discover.range:
        try:
            version_range(entry.discover.range, "version")
        except ValueError as error:
            problems.add((*place, "discover", "range"), str(error))
    if entry.discover.pip or entry.discover.conda:
        subject = (
            Subject("pip", entry.discover.pip) if entry.discover.pip else Subject("conda", str(entry.discover.conda))
        )
    if subject and subject.kind in ("pip", "conda", "python"):
        discovery = Discovery("pip" if subject.kind == "pip" else "conda", subject.name, **options)
        return replace(value, subject=subject, discovery=discovery)
    problems.add((*place, "discover"), 'discover needs a package. Add "pip: NAME" or "conda: NAME".', key=True)
    return replace(value, discovery=Discovery("pip", name))


def with_versions(axis: Axis, found: Mapping[str, list[str]]) -> Axis:
    """Put each discovering value's versions in its place. A version that is also listed keeps its listed keys."""
    values: dict[str, AxisValue] = {}
    for name, value in axis.values.items():
        if not value.discovery:
            values[name] = value
            continue
        for version in found[name]:
            if version not in axis.values or axis.values[version].discovery:
                values.setdefault(version, replace(value, discovery=None, group=name))
    return replace(axis, values=values)


def overlay_for(axis: Axis, name: str) -> Overlay:
    """The keys that a value was given, over those that it implies."""
    value = axis.value(name)
    keys = _implied(axis, value.subject, name) if not value.discovery else {}
    for key, typed in value.overlay.keys.items():
        implied = keys.get(key)
        keys[key] = (
            typed + implied if isinstance(implied, list) else implied | typed if key == "env" and implied else typed
        )
    return Overlay(keys, value.overlay.place)


def _implied(axis: Axis, subject: Subject | None, value: str) -> dict[str, Any]:
    if subject is None or subject.kind == "python":
        return {axis.name: value} if axis.name in KEY_AXES else {}
    if value == NONE:
        return {}
    if subject.kind == "env":
        return {"env": {subject.name: value}}
    operator = "" if value[:1] in ("<", ">", "=", "!", "~") else "==" if subject.kind == "pip" else "="
    return {subject.kind: [subject.name if value == LATEST else f"{subject.name}{operator}{value}"]}


def subject_of(axis: Axis, name: str) -> Subject | None:
    """What a value is the version of: as declared, or the package that its own keys pin to it."""
    value = axis.value(name)
    if value.subject:
        kind, package = value.subject.kind, value.subject.name
        return Subject(kind, name_of(package) if kind == "pip" else package)
    for kind in ("pip", "conda", "apt"):
        for item in value.overlay.keys.get(kind, ()):
            if (pin := re.fullmatch(r"([\w.+-]+)(?:\[.*\])? ?==? ?(\S+)", item)) and pin[2] == name:
                return Subject(kind, name_of(pin[1]) if kind == "pip" else pin[1])
    return None
