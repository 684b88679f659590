"""What each value of an axis adds to a recipe, and what it is the version of."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from envdoctor.matrix.model import KEY_AXES, LATEST, NONE, Axis, AxisTarget, AxisValue, Overlay
from envdoctor.util.package_names import canonical_name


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
        match keys.get(key):
            case list(implied):
                keys[key] = typed + implied
            case dict(implied):
                keys[key] = implied | typed
            case _:
                keys[key] = typed
    return Overlay(keys, value.overlay.place)


def _implied(axis: Axis, subject: AxisTarget | None, value: str) -> dict[str, Any]:
    if subject is None or subject.kind == "python":
        return {axis.name: value} if axis.name in KEY_AXES else {}
    if value == NONE:
        return {}
    if subject.kind == "env":
        return {"env": {subject.name: value}}
    operator = "" if value[:1] in ("<", ">", "=", "!", "~") else "==" if subject.kind == "pip" else "="
    return {subject.kind: [subject.name if value == LATEST else f"{subject.name}{operator}{value}"]}


def find_axis_target(axis: Axis, name: str) -> AxisTarget | None:
    """What a value is the version of: as declared, or the package that its own keys pin to it."""
    value = axis.value(name)
    if value.subject:
        kind, package = value.subject.kind, value.subject.name
        return AxisTarget(kind, canonical_name(package) if kind == "pip" else package)
    for kind in ("pip", "conda", "apt"):
        for item in value.overlay.keys.get(kind, ()):
            if (pin := re.fullmatch(r"([\w.+-]+)(?:\[.*\])? ?==? ?(\S+)", item)) and pin[2] == name:
                return AxisTarget(kind, canonical_name(pin[1]) if kind == "pip" else pin[1])
    return None
