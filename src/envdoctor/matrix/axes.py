"""Work out what each value of an axis adds to a recipe, and what it is the version of."""

import re
from collections.abc import Mapping
from typing import Any, cast

from msgspec.structs import replace

from envdoctor.matrix.model import LATEST, NONE, UNSET, Axis, AxisTarget, AxisValue, Overlay, sets_recipe_key
from envdoctor.util.package_syntax import PACKAGE_SYNTAX

# `name==version` or `name=version`, perhaps with extras.
_PIN = re.compile(r"(?P<name>[\w.+-]+)(?:\[.*\])? ?==? ?(?P<version>\S+)")


def with_versions(axis: Axis, found: Mapping[str, list[str]], titles: Mapping[str, str] | None = None) -> Axis:
    """Return the axis with each `discover` value replaced by the versions that were found for it.

    A version that is also listed in the matrix keeps its listed keys.
    """
    values: dict[str, AxisValue] = {}
    for name, value in axis.values.items():
        if not value.discovery:
            values[name] = value
            continue
        for version in found[name]:
            if version not in axis.values or axis.values[version].discovery:
                title = (titles or {}).get(version)
                values.setdefault(version, replace(value, discovery=None, group=name, title=title))
    return replace(axis, values=values)


def build_overlay(axis: Axis, name: str) -> Overlay:
    """Return the recipe keys of a value: those written under it, merged over those that it implies."""
    value = axis.value(name)
    keys = {} if value.discovery else _implied_keys(axis, value.subject, name)
    for key, written in value.overlay.keys.items():
        match keys.get(key):
            case list(implied):
                keys[key] = written + implied
            case dict(implied):
                keys[key] = implied | written
            case _:
                keys[key] = written
    return Overlay(keys, value.overlay.place)


def _implied_keys(axis: Axis, target: AxisTarget | None, value: str) -> dict[str, Any]:
    """Return the recipe keys that install or set the target at this value."""
    if target is None or target.kind == "python":
        return {axis.name: value} if sets_recipe_key(axis.name, [value, *axis.plain_values]) else {}
    if target.kind in ("env", "machine"):
        return {target.kind: {target.name: UNSET if value == NONE else value}}
    if value == NONE:
        return {}
    if value == LATEST:
        return {target.kind: [target.name]}
    return {target.kind: [PACKAGE_SYNTAX[target.kind].write_pin(target.name, value)]}


def find_axis_target(axis: Axis, name: str) -> AxisTarget | None:
    """Return what a value is the version of: the declared target, or the package that its own keys pin to it."""
    value = axis.value(name)
    if value.subject:
        return _canonical_target(value.subject.kind, value.subject.name)
    for kind in PACKAGE_SYNTAX:
        for requirement in value.overlay.keys.get(kind, ()):
            pin = _PIN.fullmatch(requirement)
            if pin and pin["version"] == name:
                return _canonical_target(kind, pin["name"])
    return None


def _canonical_target(kind: str, name: str) -> AxisTarget:
    if kind in PACKAGE_SYNTAX:
        name = PACKAGE_SYNTAX[kind].canonical_name(name)
    return AxisTarget(cast(Any, kind), name)
