"""What the runner needs of an engine."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from envdoctor.evidence.model import StepResult
from envdoctor.matrix.recipe import Recipe
from envdoctor.results.model import Host, Lock
from envdoctor.supervisor.protocol import Step

Progress = Callable[[str], None]


class BuiltEnvironment(Struct, frozen=True):
    """`handle` is an image or a folder. `variables` are its own, after conda's activation."""

    handle: str
    lock: Lock
    variables: dict[str, str]
    platform: str
    dockerfile: str | None = None


class AttemptResult(Struct, frozen=True):
    """What was seen of the steps that ran, and the limits of that."""

    steps: list[StepResult]
    caveats: list[str]


class Engine(Protocol):
    """Safe to call from several threads. Trouble that concerns one cell is raised as a Setback."""

    @property
    def host(self) -> Host: ...

    def prepare(self, recipe: Recipe, progress: Progress) -> BuiltEnvironment:
        """Resolve the recipe's environment, and build whatever of it is not there yet."""

    def attempt(self, environment: BuiltEnvironment, recipe: Recipe, steps: Sequence[Step]) -> AttemptResult:
        """Run the steps in a fresh working folder, and leave nothing behind."""

    def shell(self, environment: BuiltEnvironment, recipe: Recipe, command: Sequence[str]) -> int:
        """Run a command as an attempt would, but on the user's terminal."""

    def close(self) -> None:
        """End all that is under way."""


def attempt_variables(environment: BuiltEnvironment, recipe: Recipe) -> dict[str, str]:
    # LeakSanitizer uses ptrace, and so fails under a tracer.
    defaults = {"LANG": "C.UTF-8", "PYTHONFAULTHANDLER": "1"}
    variables = defaults | environment.variables | recipe.env
    if recipe.trace and "detect_leaks" not in variables.get("ASAN_OPTIONS", ""):
        variables["ASAN_OPTIONS"] = ":".join(filter(None, ["detect_leaks=0", variables.get("ASAN_OPTIONS")]))
    return variables
