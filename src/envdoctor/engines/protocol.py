"""The interface between the runner and an engine."""

import os
from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.command import InstallCommand
from envdoctor.results.model import Host, Lock
from envdoctor.supervisor.protocol import Step
from envdoctor.util.text import escape_bytes

Progress = Callable[[str], None]
_DEFAULT_VARIABLES = {"LANG": "C.UTF-8", "PYTHONFAULTHANDLER": "1"}


class BuiltEnvironment(Struct, frozen=True):
    """An environment that is ready to use.

    `handle` is an image id or a folder. `variables` are the environment's own, after conda's activation.
    """

    handle: str
    lock: Lock
    variables: dict[str, str]
    platform: str
    dockerfile: str | None = None


class AttemptResult(Struct, frozen=True):
    """The results of the steps that ran, and sentences that state the limits of the measurement."""

    steps: list[StepResult]
    caveats: list[str]
    # The machine settings, as read back inside the attempt.
    machine: dict[str, str] = {}
    # The files of the recipe's watched folders that the steps read, or None if that was not measured.
    read_files: list[str] | None = None


class Workspace(Protocol):
    """A private environment that is changed in place, by one thread at a time. At first it has no pip packages."""

    @property
    def is_reusable(self) -> bool:
        """Return whether it can be changed and used again."""

    def install(self, command: InstallCommand) -> StepResult:
        """Run a pip command that changes the environment. Raise SetupError if it fails."""

    def attempt(self, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps as `Engine.attempt` does."""

    def close(self) -> None:
        """Remove the environment."""


class Engine(Protocol):
    """Builds environments and runs attempts. It is thread-safe, and raises SetupError for a problem with one cell."""

    @property
    def host(self) -> Host:
        """Return the machine that attempts run on."""

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        """Resolve the recipe's environment, and build the parts that are not cached."""

    def open_workspace(self, recipe: Recipe, progress: Progress) -> Workspace:
        """Create a workspace with the recipe's Python and conda packages. The caller closes it."""

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in a fresh working folder, and leave nothing behind."""

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str], *, gdb: bool = False) -> int:
        """Run a command as an attempt would, but on the user's terminal. With `gdb`, provide that too."""

    def close(self) -> None:
        """Stop all running builds and attempts."""


def attempt_variables(
    environment: BuiltEnvironment, recipe: Recipe, defaults: dict[str, str] | None = None
) -> dict[str, str]:
    """Return the environment variables for an attempt. `defaults` are those that one engine adds."""
    variables = _DEFAULT_VARIABLES | (defaults or {}) | environment.variables
    variables |= read_passed_variables(recipe)
    if "locale" in recipe.machine:
        variables = {name: value for name, value in variables.items() if not name.startswith("LC_")}
        variables["LANG"] = recipe.machine["locale"]
    if "timezone" in recipe.machine:
        variables["TZ"] = recipe.machine["timezone"]
    for name in recipe.unset_env:
        variables.pop(name, None)
    return variables | recipe.env


def read_passed_variables(recipe: Recipe) -> dict[str, str]:
    """Return those of a recipe's `pass_env` that are set in this shell."""
    return {name: escape_bytes(os.environ[name]) for name in recipe.pass_env if name in os.environ}
