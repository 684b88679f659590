"""Describe the change from a failing cell to a passing one, and write it as a command."""

import re
from collections.abc import Mapping, Sequence
from shlex import quote

from envdoctor.check.data.sentences import join_words
from envdoctor.check.model import CheckAxis, Component, FixCommand
from envdoctor.matrix.model import LATEST, NONE
from envdoctor.results.model import CellResult
from envdoctor.util.package_syntax import CommandWords
from envdoctor.util.versions import minor_version

SAFE_WORD = re.compile(r"[A-Za-z0-9][\w.+:~-]*", re.ASCII)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
# A package and the version to give it, or None to remove it.
_Step = tuple[Component, str | None]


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
    steps: list[_Step] = []
    for name, version in target.lock.pip.items():
        if source.lock.pip.get(name) != version:
            steps.append((Component.of("pip", name), version))
    return steps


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
        to_remove, to_install = [], []
        for package, version in dict.fromkeys(steps):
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
