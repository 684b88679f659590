"""Work out how to read each axis, from installed packages and from pasted text."""

import re

from envdoctor.check.data.model import CheckAxis, CheckValue, Component
from envdoctor.check.pasted.versions import build_setting_pattern, build_version_patterns
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.results.model import AxisInfo, Results, ValueInfo
from envdoctor.util.versions import sort_values


def build_axes(results: Results) -> list[CheckAxis]:
    """Return the axes of the results, each with the packages and patterns that read it."""
    axes = []
    for name, value_names in results.axes.items():
        axes.append(_build_axis(name, value_names, results.axis_info.get(name, AxisInfo())))
    return axes


def _build_axis(name: str, value_names: list[str], info: AxisInfo) -> CheckAxis:
    values = [_build_value(name, value, info) for value in value_names]
    packages = list(dict.fromkeys(value.package for value in values if value.package))
    variables = [package.name for package in packages if package.kind == "env"]
    ordered = sort_values(value_names, info.order)
    all_ordered = bool(ordered) and set(value_names) <= {*ordered, LATEST, NONE}
    has_versions = not variables and info.order != "time" and (bool(packages) or all_ordered)
    if variables:
        prose = [build_setting_pattern(variables, None)]
    elif has_versions:
        prose = build_version_patterns([name, *(package.name for package in packages)])
    else:
        prose = [build_setting_pattern([name], value_names)]
    recognize = list(info.recognize)
    if info.probe and _has_literal_letter(info.probe.match):
        recognize.append(info.probe.match)
    return CheckAxis(name, values, info.order, ordered, packages, has_versions, recognize, prose)


def _build_value(axis: str, name: str, info: AxisInfo) -> CheckValue:
    value_info = info.values.get(name, ValueInfo())
    package = Component.from_target(value_info.subject) if value_info.subject else None
    if package is None and axis == "python":
        package = Component("python", "python", "python:python")
    kind = package.kind if package else None
    if kind == "pip":
        extends_at = "+"  # as `==` does, for builds such as 2.1.0+cpu
    elif kind == "env" or (kind in ("conda", "apt") and not (info.probe or info.recognize)):
        extends_at = ""
    else:
        extends_at = ".-+"
    return CheckValue(name, package, extends_at, list(value_info.recognize))


def _has_literal_letter(pattern: str) -> bool:
    """Return whether a pattern requires some word.

    A probe's `([\\d.]+)` suits the output of its own command, but in pasted text it would match any number.
    """
    return bool(re.search(r"[A-Za-z]", re.sub(r"\\.|\[[^\]\[]*\]|\(\?(?:P<\w+>|[a-z]+)", "", pattern)))
