"""Provide the environment of a trial, by changing the most similar one that is not in use."""

import re
import shlex
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines import inventory
from envdoctor.engines.common import AttemptResult, Engine, Progress, Workspace
from envdoctor.matrix.git_history import write_restore_script
from envdoctor.matrix.recipe import SYSTEM_PYTHON, LocalPackage, Recipe, Requirements
from envdoctor.packages.outages import InstallCommand
from envdoctor.packages.pip.installer import PipInstaller
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.supervisor.installed import PipRecord
from envdoctor.supervisor.protocol import Step

_FEW_PACKAGES = 10


class PrivatePin(Struct, frozen=True):
    """A requirement that only one index may serve."""

    requirement: str
    index: str


# A requirement, or a wheel or project on this machine.
Installable = str | PrivatePin | LocalPackage


class InstallPlan(Struct, frozen=True):
    """Exactly what to install. `pip` has canonical names."""

    python: str
    conda: tuple[str, ...]
    pip: dict[str, Installable]
    # The packages that must not be built from source, which can take an hour and then fail.
    wheels_only: frozenset[str] = frozenset()
    # A line for the shell that changes the pip packages afterwards.
    fix: str = ""


class Environments(Protocol):
    """Runs steps in environments with a given plan. It is thread-safe."""

    def attempt(self, plan: InstallPlan, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Install the plan and run the steps. Raise SetupError if it cannot be installed."""

    def read_packages(self, plan: InstallPlan, recipe: Recipe) -> dict[str, PipRecord]:
        """Install the plan, and return the records of its pip packages."""

    def close(self) -> None:
        """Remove what was made. No attempt may be running."""


class _Slot(Struct, eq=False):
    """A workspace and what it holds. A package's pin is None if an install failed halfway."""

    workspace: Workspace
    base: tuple[str, tuple[str, ...]]
    pip: dict[str, Installable | None] = {}
    has_projects: bool = False
    # False once a fix has changed it.
    is_known: bool = True
    records: dict[str, PipRecord] = {}

    def list_changes(self, plan: InstallPlan) -> list[str]:
        names = self.pip.keys() | plan.pip.keys()
        return sorted(name for name in names if self.pip.get(name, "") != plan.pip.get(name, ""))

    def is_plain_upgrade(self, name: str, plan: InstallPlan) -> bool:
        """Return whether one release replaces another, and shares no file. uv then needs no separate removal."""
        are_releases = all(re.fullmatch(r"[\w.-]+==[\w.]+", str(pins.get(name))) for pins in (self.pip, plan.pip))
        return are_releases and name in self.records and not self.records[name]["shares"]

    def add_sharers(self, names: Iterable[str]) -> list[str]:
        """Return the packages, with all that own one of their files too, in alphabetical order."""
        found = list(names)
        for name in found:
            shares = self.records[name]["shares"] if name in self.records else {}
            found += [other for other in shares if other in self.pip and other not in found]
        return sorted(found)


class WorkspacePool:
    """Implements `Environments` with a few workspaces."""

    def __init__(self, engine: Engine, projects: Mapping[str, LocalPackage], jobs: int, progress: Progress) -> None:
        """`projects` are installed in editable mode in every workspace."""
        self._engine = engine
        self._projects = projects
        self._progress = progress
        # Two stay near each end.
        self._size = max(jobs, 2) + 2
        self._idle: list[_Slot] = []
        self._all: list[_Slot] = []
        self._lock = threading.Lock()

    def attempt(self, plan: InstallPlan, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Change an idle workspace, or create one, and run the steps in it."""
        with self._use(plan, recipe) as slot:
            return slot.workspace.attempt(recipe, steps)

    def read_packages(self, plan: InstallPlan, recipe: Recipe) -> dict[str, PipRecord]:
        """Return the records that were read after the install."""
        with self._use(plan, recipe) as slot:
            return slot.records

    def close(self) -> None:
        """Remove all workspaces."""
        while self._all:
            self._all.pop().workspace.close()

    @contextmanager
    def _use(self, plan: InstallPlan, recipe: Recipe) -> Iterator[_Slot]:
        slot = self._take_closest(plan) or self._create_slot(plan, recipe)
        try:
            self._update(slot, plan, recipe)
            if plan.fix:
                slot.is_known = False
                slot.workspace.install(replace(_write_command(recipe, plan, [], []), script=plan.fix))
            yield slot
        finally:
            self._release(slot)

    def _take_closest(self, plan: InstallPlan) -> _Slot | None:
        with self._lock:
            usable = [slot for slot in self._idle if slot.base == (plan.python, plan.conda)]
            if not usable:
                return None
            slot = min(usable, key=lambda slot: len(slot.list_changes(plan)))
            # A new workspace is then no more work, and this one stays where later trials will need it.
            is_far = len(slot.list_changes(plan)) > max((len(plan.pip) + len(plan.conda)) / 2, _FEW_PACKAGES)
            if is_far and len(self._all) < self._size:
                return None
            self._idle.remove(slot)
            return slot

    def _create_slot(self, plan: InstallPlan, recipe: Recipe) -> _Slot:
        spec = replace(recipe.environment, python=plan.python, conda=plan.conda, pip=Requirements())
        workspace = self._engine.open_workspace(replace(recipe, environment=spec), self._progress)
        slot = _Slot(workspace, (plan.python, plan.conda))
        self._all.append(slot)
        return slot

    def _release(self, slot: _Slot) -> None:
        with self._lock:
            self._idle.append(slot)
            if not (slot.is_known and slot.workspace.is_reusable):
                unwanted = slot
            elif len(self._idle) > self._size:
                unwanted = self._idle[0]
            else:
                return
            self._idle.remove(unwanted)
            self._all.remove(unwanted)
        unwanted.workspace.close()

    def _update(self, slot: _Slot, plan: InstallPlan, recipe: Recipe) -> None:
        """Install and remove only what differs, and leave the files as they would be in a new workspace."""
        # Removing a package also removes the files that it shares with another.
        names = slot.add_sharers(slot.list_changes(plan))
        if not names and slot.has_projects:
            return
        removed = [name for name in names if name in slot.pip and not slot.is_plain_upgrade(name, plan)]
        command = _write_command(recipe, plan, removed, [names])
        _install(slot, plan, names, command if slot.has_projects else _add_projects(command, self._projects))
        slot.has_projects = True
        # uv installs in parallel, so which of two packages gets a file that they disagree about is left to chance.
        rivals = {name for name, record in slot.records.items() if any(record["shares"].values())}
        if names := slot.add_sharers(rivals.intersection(names, slot.pip)):
            _install(slot, plan, names, _write_command(recipe, plan, names, [[name] for name in names]))


class FullBuilds:
    """Implements `Environments` for a recipe that builds something against its packages, and so must do that again."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def attempt(self, plan: InstallPlan, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Build the recipe's environment with this plan, and run the steps in it."""
        spec = recipe.environment
        pins = _make_requirements(plan, list(plan.pip))
        pip = replace(pins, options=spec.pip.options + pins.options, local=spec.pip.local)
        python = spec.python if spec.python == SYSTEM_PYTHON else plan.python
        recipe = replace(recipe, environment=replace(spec, python=python, conda=plan.conda, pip=pip))
        return self._engine.attempt(self._engine.prepare(recipe, lambda _: None), recipe, steps)

    def read_packages(self, plan: InstallPlan, recipe: Recipe) -> dict[str, PipRecord]:
        """Read the records in an attempt."""
        step = Step(script=inventory.script_for(recipe.environment), timeout=recipe.setup_timeout, list_packages=True)
        return self.attempt(plan, recipe, [step]).steps[0].installed

    def close(self) -> None:
        """Leave the environments in the engine's cache."""


def _install(slot: _Slot, plan: InstallPlan, names: list[str], command: InstallCommand) -> None:
    slot.pip.update(dict.fromkeys(names))
    command = replace(command, script=f"{command.script}\n{inventory.LIST_PACKAGES}")
    slot.records = slot.workspace.install(command).installed
    slot.pip = dict(plan.pip)


def _make_requirements(plan: InstallPlan, names: Sequence[str]) -> Requirements:
    """Return the requirements that install these packages of the plan, and nothing else."""
    pins = [pin.requirement if isinstance(pin, PrivatePin) else pin for pin in map(plan.pip.get, names)]
    options = [f"--only-binary {name}" for name in names if name in plan.wheels_only]
    return Requirements(
        named=tuple(pin for pin in pins if isinstance(pin, str)),
        options=("--no-deps", *options),
        local=tuple(pin for pin in pins if isinstance(pin, LocalPackage)),
    )


def _write_command(recipe: Recipe, plan: InstallPlan, removed: list[str], batches: list[list[str]]) -> InstallCommand:
    """Return the command that removes some packages, and then installs the batches one after the other."""
    spec = recipe.environment
    command = PipInstaller(replace(spec, pip=Requirements(options=spec.pip.options)), "", {}).standalone_command()
    lines = [f"uv pip uninstall {shlex.join(removed)}" if removed else "true"]
    for batch in batches:
        by_index: dict[str, list[str]] = {}
        for name in filter(plan.pip.__contains__, batch):
            pin = plan.pip[name]
            by_index.setdefault(pin.index if isinstance(pin, PrivatePin) else "", []).append(name)
        for index, names in sorted(by_index.items()):
            requirements = _make_requirements(plan, names)
            source = spec.pip.options
            if index:
                is_index = read_indexes().only(index).default
                source = (f"--index {index}",) if is_index else ("--no-index", f"--find-links {index}")
            pip = replace(requirements, options=source + requirements.options)
            part = PipInstaller(replace(spec, pip=pip), "", {}).standalone_command()
            command = replace(command if index else part, files=command.files | part.files)
            lines.append(_pretend_version(requirements.local) + part.script)
    return replace(command, script="\n".join(lines))


def _add_projects(command: InstallCommand, projects: Mapping[str, LocalPackage]) -> InstallCommand:
    """Add the script that copies each project into the environment, and installs it from there as editable."""
    script, files = command.script, dict(command.files)
    for name, project in projects.items():
        copies = {name: project.file, f"{name}.history": project.history}
        files |= {f"editable/{each}": file for each, file in copies.items() if file}
        restore = write_restore_script(name, f"{name}.history") if project.history else ""
        script += (
            f'\n(target="${{VIRTUAL_ENV:-$CONDA_PREFIX}}"/projects/{shlex.quote(name)}'
            '\nrm -rf "$target"; mkdir -p "$target"; cp -R editable/. "$target"; cd "$target"'
            f"\n{restore}{_pretend_version([project])}uv pip install --no-deps -e ./{shlex.quote(name)})"
        )
    return replace(command, script=script, files=files)


def _pretend_version(projects: Iterable[LocalPackage]) -> str:
    """Return a line that gives a version to a project that cannot ask git for one. A plain image has no git."""
    line = "export SETUPTOOLS_SCM_PRETEND_VERSION=0\n"
    return "".join({f"command -v git >/dev/null || {line}" if each.history else line for each in projects})
