"""Work out how to read each axis, from installed packages and from pasted text."""

import re

from envdoctor.check.data.model import CheckAxis, CheckValue, Component
from envdoctor.check.pasted.versions import SHM_SIZE, WHOLE_LINE, build_setting_pattern, build_version_patterns
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.results.model import AxisInfo, Results, ValueInfo
from envdoctor.util.versions import sort_values

_SOURCES = {
    "pip": "the output of `pip list` or a lock file",
    "conda": "the output of `conda list`",
    "apt": "the output of `dpkg -l`",
    "python": "the output of `python --version`",
}


def build_axes(results: Results) -> list[CheckAxis]:
    """Return the axes of the results, each with the packages and patterns that read it."""
    return [build_axis(results, name, values) for name, values in results.axes.items()]


def build_axis(results: Results, name: str, value_names: list[str]) -> CheckAxis:
    """Return one axis."""
    info = results.axis_info.get(name, AxisInfo())
    values = [_build_value(results, name, value, info) for value in value_names]
    packages = list(dict.fromkeys(value.package for value in values if value.package))
    kind = packages[0].kind if packages else None
    is_date = info.order == "time"
    ordered = [] if info.order == "size" else sort_values(value_names, info.order)
    all_ordered = bool(ordered) and set(value_names) <= {*ordered, LATEST, NONE}
    has_versions = kind not in ("env", "machine") and not is_date and (bool(packages) or all_ordered)
    source = _SOURCES.get("pip" if is_date else kind or "", f"a line `{name}: VALUE`")
    if kind == "env":
        prose = [build_setting_pattern([package.name for package in packages], None)]
        source = f"a line `{packages[0].name}=VALUE` (`none` if it is not set)"
    elif has_versions:
        prose = build_version_patterns([name, *(package.name for package in packages)])
    else:
        prose = [build_setting_pattern([name], value_names)]
    if kind == "machine" and packages[0].name == "shm":
        prose.append(SHM_SIZE)
    recognize = list(info.recognize)
    if info.probe and _has_literal_letter(info.probe.match):
        recognize.append(info.probe.match)
    stated = [WHOLE_LINE.format(pattern) for pattern in prose]
    # Nobody knows their `as_of`. It is found from their packages.
    label = "full package list" if is_date else name
    return CheckAxis(name, values, is_date, ordered, packages, has_versions, recognize, stated, prose, label, source)


def _build_value(results: Results, axis: str, name: str, info: AxisInfo) -> CheckValue:
    value_info = info.values.get(name, ValueInfo())
    package = Component.from_target(value_info.subject) if value_info.subject else None
    if package is None and axis == "python":
        package = Component("python", "python", "python:python")
    kind = package.kind if package else None
    extends_at = ".-+"
    if kind == "pip":
        extends_at = "+"  # as `==` does, for builds such as 2.1.0+cpu
    elif kind in ("env", "machine"):
        extends_at = ""
    elif package and kind in ("conda", "apt") and not (info.probe or info.recognize):
        extends_at = "." if _is_series(results, axis, name, package) else ""
    return CheckValue(name, package, extends_at, list(value_info.recognize))


def _is_series(results: Results, axis: str, value: str, package: Component) -> bool:
    """Return whether a value stands for a series of versions, as openjdk 17 does for 17.0.15."""
    for cell in results.cells:
        if cell.values.get(axis) == value:
            return (cell.lock.installed_version(package.kind, package.name) or "").startswith(f"{value}.")
    return False


def _has_literal_letter(pattern: str) -> bool:
    """Return whether a pattern requires some word.

    A probe's `([\\d.]+)` suits the output of its own command, but in pasted text it would match any number.
    """
    return bool(re.search(r"[A-Za-z]", re.sub(r"\\.|\[[^\]\[]*\]|\(\?(?:P<\w+>|[a-z]+)", "", pattern)))
