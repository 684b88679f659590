"""Provide the environment of a trial, by changing the most similar one that is not in use."""

import shlex
import threading
from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from envdoctor.engines.protocol import AttemptResult, Progress, WorkspaceEngine
from envdoctor.engines.workspace import Workspace
from envdoctor.matrix.recipe import LocalPackage, Recipe, Requirements
from envdoctor.packages.command import InstallCommand
from envdoctor.packages.pip.installer import PipInstaller
from envdoctor.packages.pip.settings import read_indexes
from envdoctor.supervisor.protocol import Step


class PrivatePin(Struct, frozen=True):
    """A requirement that only one index may serve."""

    requirement: str
    index: str


# A requirement, or a wheel or project on this machine.
Pin = str | PrivatePin | LocalPackage


class Contents(Struct, frozen=True):
    """Exactly what to install. `pip` has canonical names."""

    python: str
    conda: tuple[str, ...]
    pip: dict[str, Pin]
    # The packages that must not be built from source, which can take an hour and then fail.
    wheels_only: frozenset[str] = frozenset()


class Environments(Protocol):
    """Runs steps in environments with given contents. It is thread-safe."""

    def attempt(self, contents: Contents, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Install the contents and run the steps. Raise SetupError if they cannot be installed."""

    def set_modules(self, modules: Mapping[str, Sequence[str]]) -> None:
        """Take note of each package's top-level modules."""

    def close(self) -> None:
        """Remove what was made. No attempt may be running."""


class _Slot(Struct, eq=False):
    """A workspace and what it holds. A package's pin is None if an install failed halfway."""

    workspace: Workspace
    base: tuple[str, tuple[str, ...]]
    pip: dict[str, Pin | None] = {}
    has_projects: bool = False

    def list_changes(self, contents: Contents) -> list[str]:
        names = self.pip.keys() | contents.pip.keys()
        return sorted(name for name in names if self.pip.get(name, "") != contents.pip.get(name, ""))


class WorkspacePool:
    """Implements `Environments` with a few workspaces."""

    def __init__(
        self, engine: WorkspaceEngine, projects: Mapping[str, LocalPackage], jobs: int, progress: Progress
    ) -> None:
        """`projects` are installed in editable mode in every workspace."""
        self._engine = engine
        self._projects = projects
        self._progress = progress
        # One stays near each end.
        self._size = max(jobs, 2) + 1
        self._modules: Mapping[str, Sequence[str]] = {}
        self._idle: list[_Slot] = []
        self._all: list[_Slot] = []
        self._lock = threading.Lock()

    def attempt(self, contents: Contents, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Change an idle workspace, or create one, and run the steps in it."""
        slot = self._take_closest(contents) or self._create_slot(contents, recipe)
        try:
            self._update(slot, contents, recipe)
            return slot.workspace.attempt(recipe, steps)
        finally:
            self._release(slot)

    def set_modules(self, modules: Mapping[str, Sequence[str]]) -> None:
        """Take note of each package's top-level modules. Packages that share one may share files."""
        self._modules = modules

    def close(self) -> None:
        """Remove all workspaces."""
        while self._all:
            self._all.pop().workspace.close()

    def _take_closest(self, contents: Contents) -> _Slot | None:
        with self._lock:
            usable = [slot for slot in self._idle if slot.base == (contents.python, contents.conda)]
            if not usable:
                return None
            slot = min(usable, key=lambda slot: len(slot.list_changes(contents)))
            self._idle.remove(slot)
            return slot

    def _create_slot(self, contents: Contents, recipe: Recipe) -> _Slot:
        spec = replace(recipe.environment, python=contents.python, conda=contents.conda, pip=Requirements())
        workspace = self._engine.open_workspace(replace(recipe, environment=spec), self._progress)
        slot = _Slot(workspace, (contents.python, contents.conda))
        self._all.append(slot)
        return slot

    def _release(self, slot: _Slot) -> None:
        with self._lock:
            self._idle.append(slot)
            if not slot.workspace.is_reusable:
                unwanted = slot
            elif len(self._idle) > self._size:
                unwanted = self._idle[0]
            else:
                return
            self._idle.remove(unwanted)
            self._all.remove(unwanted)
        unwanted.workspace.close()

    def _update(self, slot: _Slot, contents: Contents, recipe: Recipe) -> None:
        """Install and remove only what differs."""
        changed = slot.list_changes(contents)
        removed = [name for name in changed if name in slot.pip]
        # Removing a package also removes the files that it shares with another.
        lost = {module for name in removed for module in self._modules.get(name, ())}
        damaged = [name for name in slot.pip if name not in changed and lost.intersection(self._modules.get(name, ()))]
        names = damaged + changed
        if names or not slot.has_projects:
            command = _write_command(recipe, contents, damaged + removed, names)
            if not slot.has_projects:
                command = _add_projects(command, self._projects)
            slot.pip.update(dict.fromkeys(names))
            slot.workspace.install(command)
            slot.pip, slot.has_projects = dict(contents.pip), True


def make_requirements(contents: Contents, names: Sequence[str]) -> Requirements:
    """Return the requirements that install these packages of the contents, and nothing else."""
    pins = [contents.pip[name] for name in names]
    options = [f"--only-binary {name}" for name in names if name in contents.wheels_only]
    return Requirements(
        named=tuple(pin for pin in pins if isinstance(pin, str)),
        options=("--no-deps", *options),
        local=tuple(pin for pin in pins if isinstance(pin, LocalPackage)),
    )


def _write_command(recipe: Recipe, contents: Contents, removed: list[str], changed: list[str]) -> InstallCommand:
    requirements = make_requirements(contents, [name for name in changed if name in contents.pip])
    requirements = replace(requirements, options=recipe.environment.pip.options + requirements.options)
    command = PipInstaller(replace(recipe.environment, pip=requirements), "", {}).standalone_command()
    lines = ["true"]
    if removed:
        lines.append(f"uv pip uninstall {shlex.join(removed)}")
    if requirements.local:
        # The copy of a project has no .git to read its version from.
        lines.append("export SETUPTOOLS_SCM_PRETEND_VERSION=0")
    if requirements:
        lines.append(command.script)
    private = {name: pin for name in changed if isinstance(pin := contents.pip.get(name), PrivatePin)}
    for index in sorted({pin.index for pin in private.values()}):
        own = {name: pin.requirement for name, pin in private.items() if pin.index == index}
        group = make_requirements(replace(contents, pip=dict(own)), list(own))
        is_index = read_indexes().only(index).default
        source = (f"--index {index}",) if is_index else ("--no-index", f"--find-links {index}")
        spec = replace(recipe.environment, pip=replace(group, options=group.options + source))
        lines.append(PipInstaller(spec, "", {}).standalone_command().script)
    return replace(command, script="\n".join(lines))


def _add_projects(command: InstallCommand, projects: Mapping[str, LocalPackage]) -> InstallCommand:
    """Add the script that copies each project into the environment, and installs it from there as editable."""
    script, files = command.script, dict(command.files)
    for name, project in projects.items():
        files[f"editable/{name}"] = project.file
        target = f'"${{VIRTUAL_ENV:-$CONDA_PREFIX}}"/projects/{shlex.quote(name)}'
        script += (
            f"\nrm -rf {target}; mkdir -p {target}; cp -R editable/{shlex.quote(name)}/. {target}"
            f"\nSETUPTOOLS_SCM_PRETEND_VERSION=0 uv pip install --no-deps -e {target}"
        )
    return replace(command, script=script, files=files)
