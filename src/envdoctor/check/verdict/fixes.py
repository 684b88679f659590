"""The smallest changes that pass, as commands."""

import re
from collections.abc import Sequence
from shlex import quote

from envdoctor.check.data.model import CheckCell, CheckData, Component
from envdoctor.check.model import FixCommand, UserConfig
from envdoctor.check.verdict.cells import fails, held
from envdoctor.check.verdict.describe import list_of
from envdoctor.check.verdict.pins import differs, pins_of, series, unmet_pins
from envdoctor.host.site_packages import PipCommands
from envdoctor.matrix.model import LATEST, NONE

MAX_TRIED = 50
MAX_FIXES = 5

# A package and the version to give it, or None to remove it.
_Step = tuple[Component, str | None]
_Change = tuple[tuple[int, str], ...]
_WORD = re.compile(r"[A-Za-z0-9][\w.+:~-]*", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def fixes(
    guide: CheckData, cells: Sequence[CheckCell], candidates: Sequence[CheckCell], reading: UserConfig
) -> list[FixCommand]:
    """A change counts only if it passes whichever of `candidates` the user really has."""
    passing = {tuple(cell.values) for cell in cells if not fails(cell)}
    proposals: dict[_Change, tuple[CheckCell, CheckCell]] = {}
    for source in filter(fails, candidates):
        for target in (guide.cells[index] for index in source.fixes):
            changed = [(at, value) for at, value in enumerate(target.values) if value != source.values[at]]
            change = tuple((at, value) for at, value in changed if value is not None)
            if change and len(change) == len(changed) and len(proposals) < MAX_TRIED:
                proposals.setdefault(change, (source, target))

    def mends(change: _Change) -> bool:
        new = dict(change)
        return all(tuple(new.get(at, old) for at, old in enumerate(cell.values)) in passing for cell in candidates)

    sound = sorted(filter(mends, proposals), key=len)
    return [_remedy(guide, change, *proposals[change], reading) for change in sound[:MAX_FIXES]]


def _remedy(guide: CheckData, change: _Change, source: CheckCell, target: CheckCell, reading: UserConfig) -> FixCommand:
    steps = [_steps(guide, position, target, reading) for position, _ in change]
    command = None if None in steps else _command([step for part in steps for step in part or ()], reading.pip)
    before = dict(pins_of(guide, source))
    beside = "".join(
        f", with python {series(version)}"
        for package, version in pins_of(guide, target)
        if package.kind == "python" and differs(package, before.get(package, version), version)
    )
    named = {guide.axes[position].name: value for position, value in change}
    return FixCommand(
        named, command, f"Change {list_of([f'{a} to {value}' for a, value in named.items()], 'and')}{beside}."
    )


def _steps(guide: CheckData, position: int, target: CheckCell, reading: UserConfig) -> Sequence[_Step] | None:
    axis, name = guide.axes[position], target.values[position]
    if axis.order == "time":
        return unmet_pins(guide, target, reading)
    package = next((value.package for value in axis.values if value.name == name), None)
    if package is None or package.kind == "python":
        return None
    version = held(target, position) or (None if name == NONE else name)
    if package.kind != "env" and version == LATEST:
        return None
    rivals = [other for other in axis.packages if other != package and reading.has(other.key)]
    return [*((rival, None) for rival in rivals), (package, version)]


def _safe(package: Component, version: str | None) -> bool:
    """Results are a stranger's data, and people paste these commands into a shell: no options, paths or URLs."""
    if package.kind == "env":
        return bool(_VARIABLE.fullmatch(package.name)) and not re.search(r"[^ -~]", version or "")
    return bool(_WORD.fullmatch(package.name) and (version is None or _WORD.fullmatch(version)))


def _command(steps: Sequence[_Step], pip: PipCommands) -> str | None:
    if not steps or not all(_safe(*step) for step in steps):
        return None
    commands = []
    for kind, remove, add, sign in (
        ("pip", pip.uninstall, pip.install, "=="),
        ("conda", "conda remove", "conda install -c conda-forge", "="),
        ("apt", "sudo apt-get remove", "sudo apt-get install", "="),
        ("env", "unset", "export", "="),
    ):
        own = [(package.name, version) for package, version in steps if package.kind == kind]
        removed = [name for name, version in own if version is None]
        added = [f"{name}{sign}{quote(version)}" for name, version in own if version is not None]
        commands += [" ".join([program, *words]) for program, words in ((remove, removed), (add, added)) if words]
    return " && ".join(commands)
