"""How each axis is read: from installed packages, and from pasted text."""

import re

from envdoctor.check.data.model import CheckAxis, CheckValue, Component
from envdoctor.check.pasted.versions import setting_pattern, version_patterns
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.results.model import AxisInfo, Results, ValueInfo
from envdoctor.util.versions import sort_values


def build_axes(results: Results) -> list[CheckAxis]:
    return [_axis(name, values, results.axis_info.get(name, AxisInfo())) for name, values in results.axes.items()]


def _axis(name: str, names: list[str], info: AxisInfo) -> CheckAxis:
    values = [_value(name, value, info) for value in names]
    packages = list(dict.fromkeys(value.package for value in values if value.package))
    variables = [package.name for package in packages if package.kind == "env"]
    ordered = sort_values(names, info.order)
    all_ordered = bool(ordered) and not set(names) - {*ordered, LATEST, NONE}
    versions = not variables and info.order != "time" and (bool(packages) or all_ordered)
    if variables or not versions:
        prose = [setting_pattern(variables or [name], None if variables else names)]
    else:
        prose = version_patterns([name, *(package.name for package in packages)])
    probe = [info.probe.match] if info.probe and _names_something(info.probe.match) else []
    return CheckAxis(name, values, info.order, ordered, packages, versions, [*info.recognize, *probe], prose)


def _value(axis: str, name: str, info: AxisInfo) -> CheckValue:
    about = info.values.get(name, ValueInfo())
    package = Component.of(about.subject) if about.subject else None
    if package is None and axis == "python":
        package = Component("python", "python", "python:python")
    kind = package.kind if package else None
    if kind == "pip":
        extends_at = "+"  # as `==` does, for builds such as 2.1.0+cpu
    elif kind == "env" or (kind in ("conda", "apt") and not (info.probe or info.recognize)):
        extends_at = ""
    else:
        extends_at = ".-+"
    return CheckValue(name, package, extends_at, list(about.recognize))


def _names_something(pattern: str) -> bool:
    """A probe's `([\\d.]+)` suits its own command's output, but in a paste it would take any number."""
    return bool(re.search(r"[A-Za-z]", re.sub(r"\\.|\[[^\]\[]*\]|\(\?(?:P<\w+>|[a-z]+)", "", pattern)))
