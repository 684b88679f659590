"""Find the smallest changes that pass, and write them as commands. browser/fixes.js does the same in the page."""

import re
from collections.abc import Mapping, Sequence
from shlex import quote

from envdoctor.check.data.model import CheckCell, CheckData, Component
from envdoctor.check.model import FixCommand, UserConfig
from envdoctor.check.verdict.cells import get_exact_version, is_failing
from envdoctor.check.verdict.describe import join_words
from envdoctor.check.verdict.pins import find_unmet_pins, get_pins, minor_version, versions_differ
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.util.package_syntax import CommandWords

MAX_TRIED = 50
MAX_FIXES = 5

# A package and the version to give it, or None to remove it.
_Step = tuple[Component, str | None]
# The position of each axis that changes, and its new value.
_Change = tuple[tuple[int, str], ...]
_SAFE_WORD = re.compile(r"[A-Za-z0-9][\w.+:~-]*", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def find_fixes(
    data: CheckData, cells: Sequence[CheckCell], candidates: Sequence[CheckCell], config: UserConfig
) -> list[FixCommand]:
    """Return the smallest changes that pass, whichever of `candidates` the user really has."""
    passing = {tuple(cell.values) for cell in cells if not is_failing(cell)}
    proposals: dict[_Change, tuple[CheckCell, CheckCell]] = {}
    for source in filter(is_failing, candidates):
        for index in source.fixes:
            target = data.cells[index]
            change = _find_change(source, target)
            if change and len(proposals) < MAX_TRIED:
                proposals.setdefault(change, (source, target))
    working = []
    for change in proposals:
        if all(_apply_change(change, cell) in passing for cell in candidates):
            working.append(change)
    working.sort(key=len)
    return [_describe_fix(data, change, *proposals[change], config) for change in working[:MAX_FIXES]]


def _find_change(source: CheckCell, target: CheckCell) -> _Change | None:
    """Return the values in which the target differs, or None if it has no value for one of those axes."""
    change = []
    for position, value in enumerate(target.values):
        if value != source.values[position]:
            if value is None:
                return None
            change.append((position, value))
    return tuple(change)


def _apply_change(change: _Change, cell: CheckCell) -> tuple[str | None, ...]:
    values = list(cell.values)
    for position, value in change:
        values[position] = value
    return tuple(values)


def _describe_fix(
    data: CheckData, change: _Change, source: CheckCell, target: CheckCell, config: UserConfig
) -> FixCommand:
    new_values = {data.axes[position].name: value for position, value in change}
    text = "Change " + join_words([f"{axis} to {value}" for axis, value in new_values.items()], "and")
    old_pins = dict(get_pins(data, source))
    for package, version in get_pins(data, target):
        if package.kind == "python" and versions_differ(package, old_pins.get(package, version), version):
            text += f", with python {minor_version(version)}"
    steps: list[_Step] = []
    for position, _ in change:
        axis_steps = _find_steps(data, position, target, config)
        if axis_steps is None:
            return FixCommand(new_values, None, f"{text}.")
        steps += axis_steps
    return FixCommand(new_values, _write_command(steps, config.commands), f"{text}.")


def _find_steps(data: CheckData, position: int, target: CheckCell, config: UserConfig) -> Sequence[_Step] | None:
    """Return what to install and remove to give an axis the target's value, or None if no command can do it."""
    axis, name = data.axes[position], target.values[position]
    if axis.order == "time":
        return find_unmet_pins(data, target, config)
    package = next((value.package for value in axis.values if value.name == name), None)
    if package is None or package.kind == "python":
        return None
    version = get_exact_version(target, position) or (None if name == NONE else name)
    if package.kind != "env" and version == LATEST:
        return None
    removals = [(other, None) for other in axis.packages if other != package and config.has(other.key)]
    return [*removals, (package, version)]


def _is_safe(package: Component, version: str | None) -> bool:
    """Return whether a step has no option, path or URL. Results come from strangers, and commands get pasted."""
    if package.kind == "env":
        return bool(_VARIABLE_NAME.fullmatch(package.name)) and not re.search(r"[^ -~]", version or "")
    return bool(_SAFE_WORD.fullmatch(package.name) and (version is None or _SAFE_WORD.fullmatch(version)))


def _write_command(steps: Sequence[_Step], words_by_kind: Mapping[str, CommandWords]) -> str | None:
    """Return one shell line that makes all the steps, or None if there are none or one is not safe."""
    if not steps or not all(_is_safe(*step) for step in steps):
        return None
    commands = []
    for kind, words in words_by_kind.items():
        to_remove, to_install = [], []
        for package, version in steps:
            if package.kind != kind:
                continue
            if version is None:
                to_remove.append(package.name)
            else:
                to_install.append(package.name + words.operator + quote(version))
        if to_remove:
            commands.append(" ".join([words.remove, *to_remove]))
        if to_install:
            commands.append(" ".join([words.install, *to_install]))
    return " && ".join(commands)
