"""A private environment that is changed in place, so that a change costs only what it installs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from envdoctor.matrix.recipe import Recipe
from envdoctor.packages.command import InstallCommand
from envdoctor.supervisor.protocol import Step

if TYPE_CHECKING:
    from envdoctor.engines.protocol import AttemptResult


class Workspace(Protocol):
    """Starts with a recipe's Python and conda packages, and no pip packages. One thread uses it at a time."""

    @property
    def is_reusable(self) -> bool:
        """Return whether it can be changed and used again."""

    def install(self, command: InstallCommand) -> None:
        """Run a pip command that changes the environment. Raise SetupError if it fails."""

    def attempt(self, recipe: Recipe, steps: Sequence[Step]) -> "AttemptResult":
        """Run the steps as `Engine.attempt` does."""

    def close(self) -> None:
        """Remove the environment."""
