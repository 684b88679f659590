"""Build the data that `check` and the report's page both decide from.

Whatever does not depend on the user is worked out here, so that it need not be written in JavaScript too.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from shlex import quote
from typing import TypeVar

from envdoctor.check.data.findings import convert_finding
from envdoctor.check.data.sentences import join_words, say
from envdoctor.check.model import CellSetup, CheckAxis, CheckCell, CheckData, CheckValue, Component, FixCommand, Pin
from envdoctor.check.pasted.text import SHM_SIZE, WHOLE_LINE, build_setting_pattern, build_version_patterns
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.matrix.recipe import Recipe
from envdoctor.matrix.selectors import matches
from envdoctor.outcome import Outcome
from envdoctor.results.model import AxisInfo, CellResult, Results, ValueInfo
from envdoctor.util.grouping import group_by
from envdoctor.util.package_syntax import FIX_COMMANDS, CommandWords, canonical_name
from envdoctor.util.platforms import platform_name
from envdoctor.util.versions import minor_version, sort_values

T = TypeVar("T")
# `pip freeze` leaves these out, so they cannot tell one day's resolution from another's.
_INSTALLERS = ("pip", "setuptools", "wheel")
# The first number, or the first two of 0.x. A year, as in certifi 2024.2.2 or attrs 23.1, is not a series.
_SERIES = re.compile(r"(?!\d{4}|(?:1[89]|2\d)\b)(?:0\.)?\d+(?=\.|$)")
_SOURCES = {
    "pip": "the output of `pip list` or a lock file",
    "conda": "the output of `conda list`",
    "apt": "the output of `dpkg -l`",
    "python": "the output of `python --version`",
}
SAFE_WORD = re.compile(r"[A-Za-z0-9][\w.+:~-]*", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A package and the version to give it, or None to remove it.
_Step = tuple[Component, str | None]


def build_check_data(results: Results, commands: Mapping[str, CommandWords] = FIX_COMMANDS) -> CheckData:
    """Return what is needed to check a configuration. `commands` are those that change the user's environment."""
    axes = build_axes(results)
    usable = {cell.id: cell for cell in results.cells if _is_usable(cell)}
    varied = {package.key for axis in axes for package in axis.packages}
    dated = _find_dated_packages(usable.values()) if any(axis.is_date for axis in axes) else set()
    confirmed_first = sorted(enumerate(results.findings), key=lambda entry: entry[1].unconfirmed)
    findings = group_by(confirmed_first, lambda entry: (entry[1].outcome, entry[1].signature))
    pins: dict[Pin, int] = {}
    setups: dict[CellSetup, int] = {}
    fixes: dict[FixCommand, int] = {}
    notes: dict[str, int] = {}
    cells = []
    failures = defaultdict(list)
    for cell in filter(_is_usable, results.cells):
        own_pins = [pin for pin in _list_pins(cell, dated) if pin.package.key not in varied]
        setup = CellSetup(_find_platform(results, cell), tuple(_store(pins, own_pins)))
        versions = [_find_exact_version(cell, axis) for axis in axes]
        own_fixes = [describe_fix(axes, cell, usable[fix.cell], commands) for fix in cell.fixes if fix.cell in usable]
        own_notes = [say("cell_value", name=name, value=value) for name, value in cell.measurements.items()]
        own_findings = []
        for key in cell.failure_keys:
            failures[key].append(cell)
            own_findings += [index for index, each in findings.get(key, ()) if matches(each.when, cell.values)][:1]
        cells.append(
            CheckCell(
                id=cell.id,
                values=[cell.values.get(axis.name) for axis in axes],
                outcome=cell.outcome,
                setting=setups.setdefault(setup, len(setups)),
                held=versions if any(versions) else [],
                flaky=cell.flaky,
                unconfirmed=cell.unconfirmed,
                findings=own_findings,
                notes=_store(notes, own_notes),
                fixes=_store(fixes, filter(None, own_fixes)),
            )
        )
    return CheckData(
        name=results.name,
        axes=axes,
        cells=cells,
        findings=[convert_finding(each, failures[each.outcome, each.signature]) for each in results.findings],
        fixes=list(fixes),
        python=_build_axis(results, "python", ["3"]),
        settings=list(setups),
        pins=list(pins),
        platforms=join_words(list(dict.fromkeys(setup.platform.capitalize() for setup in setups))),
        notes=list(notes),
        variations=[say("variation", text=variation.text) for variation in results.variations],
    )


def _store(table: dict[T, int], items: Iterable[T]) -> list[int]:
    """Return the items' indexes in the table. What cells share is stored only once, to keep the page small."""
    return [table.setdefault(item, len(table)) for item in items]


def _is_usable(cell: CellResult) -> bool:
    return cell.evidence or (cell.outcome is Outcome.UNINSTALLABLE and not cell.outdated)


def _find_platform(results: Results, cell: CellResult) -> str:
    system, _, architecture = cell.platform.partition("/")
    return platform_name(system or results.host.os, architecture.split("/")[0] or results.host.arch)


def _find_exact_version(cell: CellResult, axis: CheckAxis) -> str | None:
    """Return the version from the lock, the probe or the machine, unless it is the same as the cell's value."""
    value = cell.values.get(axis.name)
    package = axis.get_package(value)
    version = cell.lock.installed_version(package.kind, package.name) if package else None
    if package and package.kind == "machine":
        version = cell.machine.get(package.name)
    version = version or cell.readings.get(axis.name)
    return version if version != value else None


def _find_dated_packages(cells: Iterable[CellResult]) -> set[str]:
    """Return the pip packages that are not the same in every cell that was installed."""
    locks = [cell.lock.pip for cell in cells if cell.evidence]
    names = set().union(*locks).difference(_INSTALLERS)
    return {name for name in names if len({lock.get(name) for lock in locks}) > 1}


def _list_pins(cell: CellResult, dated: set[str]) -> Iterator[Pin]:
    """Yield the versions of a cell's lock that a user's are compared with.

    The series of system libraries does not matter, because they differ on every machine.
    """
    lock, recipe = cell.lock, cell.recipe or Recipe("")
    environment = recipe.environment
    named = set(map(canonical_name, (*environment.pip.named, *environment.conda))).difference(_INSTALLERS)
    python = lock.conda.get("python") or lock.system_python
    if python:
        yield _make_pin("python", "python", python, has_series=True)
    for name, version in lock.pip.items():
        if name not in ("pip", "wheel"):
            yield _make_pin("pip", name, version, has_series=True, named=name in named, dated=name in dated)
    # If the recipe names no conda package, the others are only what Python itself needs.
    for name, version in lock.conda.items() if environment.conda else ():
        if name not in ("python", *_INSTALLERS) and name not in lock.pip:
            has_series = "py" in lock.conda_builds.get(name, "")
            yield _make_pin("conda", name, version, has_series=has_series, named=canonical_name(name) in named)
    for name in (spec.partition("=")[0] for spec in environment.apt):
        if name in lock.apt:
            yield _make_pin("apt", name, lock.apt[name])
    for name, value in recipe.machine.items():
        yield _make_pin("machine", name, value)


@cache
def _make_pin(
    kind: str, name: str, version: str, *, has_series: bool = False, named: bool = False, dated: bool = False
) -> Pin:
    major = _SERIES.match(version) if has_series else None
    series = f"{minor_version(version)}." if kind == "python" else f"{major[0]}." if major else ""
    return Pin(Component.of(kind, name), version, series, named, dated)


def build_axes(results: Results) -> list[CheckAxis]:
    """Return the axes of the results, each with the packages and patterns that read it."""
    return [_build_axis(results, name, values) for name, values in results.axes.items()]


def _build_axis(results: Results, name: str, value_names: list[str]) -> CheckAxis:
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
    package = Component.of(value_info.subject.kind, value_info.subject.name) if value_info.subject else None
    if package is None and axis == "python":
        package = Component.of("python", "python")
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


def describe_fix(
    axes: Sequence[CheckAxis], source: CellResult, target: CellResult, commands: Mapping[str, CommandWords]
) -> FixCommand | None:
    """Return the fix, or None if the target has no value for an axis on which it differs."""
    changed = [axis for axis in axes if source.values.get(axis.name) != target.values.get(axis.name)]
    if not changed or any(axis.name not in target.values for axis in changed):
        return None
    change = {axis.name: target.values[axis.name] for axis in changed}
    text = _describe_change(changed, change)
    python = _get_python(target)
    if python and "python" not in change and _get_python(source) not in ("", python):
        text += f", with python {python}"
    steps: list[_Step] = []
    has_command = True
    for axis in changed:
        axis_steps = _list_date_steps(source, target) if axis.is_date else _list_steps(axis, source, target)
        if axis.is_date and axis_steps:
            text += ", which has " + join_words([f"{package.name} {version}" for package, version in axis_steps])
        has_command = has_command and bool(axis_steps)
        steps += axis_steps
    return FixCommand(change, _write_command(steps, commands) if has_command else None, f"{text}.")


def _describe_change(axes: Sequence[CheckAxis], change: Mapping[str, str]) -> str:
    to_set, to_unset = [], []
    for axis in axes:
        value = change[axis.name]
        package = axis.get_package(value)
        if value == NONE and package and package.kind in ("env", "machine"):
            to_unset.append(package.name)
        else:
            to_set.append(f"{axis.name} to {value}")
    if not to_set:
        return f"Unset {join_words(to_unset)}"
    return f"Change {join_words(to_set)}" + (f", and unset {join_words(to_unset)}" if to_unset else "")


def _get_python(cell: CellResult) -> str:
    return minor_version(cell.lock.conda.get("python", ""))


def _list_date_steps(source: CellResult, target: CellResult) -> list[_Step]:
    changed = [name for name, version in target.lock.pip.items() if source.lock.pip.get(name) != version]
    return [(Component.of("pip", name), target.lock.pip[name]) for name in changed]


def _list_steps(axis: CheckAxis, source: CellResult, target: CellResult) -> list[_Step]:
    """Return what to install and remove to give an axis the target's value, or nothing if no command can do it."""
    name = target.values[axis.name]
    package = axis.get_package(name)
    if package is None or package.kind in ("python", "machine"):
        return []
    version = target.lock.installed_version(package.kind, package.name) or (None if name == NONE else name)
    if package.kind != "env" and version == LATEST:
        return []
    replaced = axis.get_package(source.values.get(axis.name))
    if replaced and replaced != package:
        return [(replaced, None), (package, version)]
    return [(package, version)]


def _is_safe(package: Component, version: str | None) -> bool:
    """Return whether a step has no option, path or URL. Results come from strangers, and commands get pasted."""
    if package.kind == "env":
        return bool(_VARIABLE_NAME.fullmatch(package.name)) and not re.search(r"[^ -~]", version or "")
    return bool(SAFE_WORD.fullmatch(package.name) and (version is None or SAFE_WORD.fullmatch(version)))


def _write_command(steps: Sequence[_Step], words_by_kind: Mapping[str, CommandWords]) -> str | None:
    """Return one shell line that makes all the steps, or None if one is not safe."""
    if not all(_is_safe(*step) for step in steps):
        return None
    commands = []
    for kind, words in words_by_kind.items():
        own = [(package.name, version) for package, version in dict.fromkeys(steps) if package.kind == kind]
        to_remove = [name for name, version in own if version is None]
        to_install = [name + words.operator + quote(version) for name, version in own if version is not None]
        if to_remove:
            commands.append(" ".join([words.remove, *to_remove]))
        if to_install:
            commands.append(" ".join([words.install, *to_install]))
    return " && ".join(commands)
